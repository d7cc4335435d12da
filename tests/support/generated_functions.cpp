#include "tests/support/generated_functions.h"

#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <vector>

#include "runtime/errors.h"
#include "tests/support/temporary_folder.h"

namespace keel::emulator {
namespace {

constexpr const char* kPrelude = "#include \"tests/support/generated_prelude.h\"\n";
constexpr const char* kExport = R"(
extern "C" const auto access_table = keel::emulator::table_of<keel::Access>();
)";

bool succeeds(std::vector<std::string> command) {
  std::vector<char*> words(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) words[i] = command[i].data();
  pid_t child = 0;
  int status = 0;
  return posix_spawn(&child, words[0], nullptr, nullptr, words.data(), environ) == 0 &&
         waitpid(child, &status, 0) == child && status == 0;
}

const void* compile(const std::string& functions) {
  const TemporaryFolder folder;
  const std::string source = folder.path() / "functions.cpp";
  const std::string library = folder.path() / "functions.so";
  std::ofstream(source) << kPrelude << functions << kExport;
  if (!succeeds({KEEL_HOST_COMPILER, "-std=c++20", "-w", "-shared", "-fPIC", "-I", KEEL_SOURCE_ROOT,
                 source, "-o", library})) {
    throw Error("These generated functions do not compile:\n", functions);
  }
  void* const loaded = dlopen(library.c_str(), RTLD_NOW);
  if (loaded == nullptr) throw Error(library, " does not load.");
  return dlsym(loaded, "access_table");
}

}  // namespace

const void* compiled_access_table(const std::string& functions) {
  static std::map<std::string, const void*> tables;
  if (!tables.contains(functions)) tables.emplace(functions, compile(functions));
  return tables.at(functions);
}

}  // namespace keel::emulator
