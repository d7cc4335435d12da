// A cubin is an ELF file. Its section .nv.info is a list of attributes: a byte for the format, a
// byte for the attribute, and 16 bits that are either the value or the size of what follows.
#include "ops/jit/cubin.h"

#include <elf.h>

#include <algorithm>

namespace keel {
namespace {

constexpr Elf64_Word kNvInfoSection = SHT_LOPROC;
constexpr std::uint8_t kSizedFormat = 0x04;    // EIFMT_SVAL
constexpr std::uint8_t kStackSize = 0x12;      // EIATTR_MIN_STACK_SIZE
constexpr std::uint8_t kRegisterCount = 0x2f;  // EIATTR_REGCOUNT

/// Those two attributes are followed by a symbol's index and a value.
struct Attribute {
  std::uint8_t format;
  std::uint8_t name;
  std::uint16_t size;
  std::uint32_t symbol;
  std::uint32_t value;
};
constexpr std::size_t kAttributeHeader = 4;

/// Bytes past the end read as zero.
template <typename Record>
Record record_at(std::string_view bytes, std::size_t offset) {
  Record record{};
  bytes.copy(reinterpret_cast<char*>(&record), sizeof(record), std::min(offset, bytes.size()));
  return record;
}

}  // namespace

std::optional<ResourceUsage> resource_usage(std::string_view cubin) {
  if (!cubin.starts_with(ELFMAG)) return std::nullopt;
  const auto file = record_at<Elf64_Ehdr>(cubin, 0);
  ResourceUsage usage;
  for (std::size_t i = 0; i < file.e_shnum; ++i) {
    const auto section = record_at<Elf64_Shdr>(cubin, file.e_shoff + i * file.e_shentsize);
    if (section.sh_type != kNvInfoSection || section.sh_offset > cubin.size()) continue;
    const std::string_view attributes = cubin.substr(section.sh_offset, section.sh_size);
    for (std::size_t at = 0; at < attributes.size(); at += kAttributeHeader) {
      const auto attribute = record_at<Attribute>(attributes, at);
      if (attribute.format != kSizedFormat) continue;
      if (attribute.name == kRegisterCount) usage.registers = attribute.value;
      if (attribute.name == kStackSize) usage.stack_bytes = attribute.value;
      at += attribute.size;
    }
  }
  return usage.registers == 0 ? std::nullopt : std::optional(usage);
}

}  // namespace keel
