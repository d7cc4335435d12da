// A packed module is a line with each kernel's id and name, followed by the cubin.
#include "ops/jit/prebuilt.h"

#include <sstream>

#include "ops/jit/disk_cache.h"
#include "runtime/errors.h"

namespace keel {

std::string PrebuiltModule::id_of(const KernelSource& source) { return digest(source.text); }

std::string PrebuiltModule::pack(std::span<const KernelSource> sources, const std::string& cubin) {
  std::string bytes;
  for (const KernelSource& source : sources) bytes += concat(id_of(source), ' ', source.name, ' ');
  return concat(bytes, '\n', cubin);
}

PrebuiltModule PrebuiltModule::unpack(std::string_view bytes) {
  const std::size_t end = bytes.find('\n');
  PrebuiltModule module{{}, std::string(bytes.substr(end + 1))};
  std::istringstream line{std::string(bytes.substr(0, end))};
  for (std::string id, name; line >> id >> name;) module.names[id] = name;
  return module;
}

}  // namespace keel
