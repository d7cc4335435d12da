// The build runs this to compile one prebuilt module:
//
//   keel_prebuild MODULE ARCHITECTURE OUTPUT CACHE_FOLDER
#include <fstream>
#include <iostream>

#include "ops/jit/compiler.h"
#include "ops/jit/prebuilt.h"
#include "ops/prebuilt/catalog.h"

int main(int count, char** arguments) try {
  using namespace keel;  // NOLINT(google-build-using-namespace)
  const std::vector<std::string> given(arguments + 1, arguments + count);
  const std::string& name = given.at(0);
  const int architecture = std::stoi(given.at(1));
  const ModuleSource module = prebuilt_module(name, architecture);
  const KernelCompiler compiler(DiskCache(given.at(3), Log()), Log());
  const std::string cubin = compiler.compile(module.whole, architecture);
  std::ofstream output;
  output.exceptions(std::ios::failbit | std::ios::badbit);
  output.open(given.at(2), std::ios::binary);
  output << PrebuiltModule::pack(module.kernels, cubin);
  output.close();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
