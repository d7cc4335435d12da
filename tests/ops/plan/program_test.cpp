#include "ops/plan/program.h"

#include <gtest/gtest.h>

#include <cstring>

#include "runtime/errors.h"
#include "tests/support/expectations.h"

namespace keel {
namespace {

struct FakeParams {
  const void* source;
  int size;
  void* target;
  const void* operand;
};

template <int Operator>
struct FakeSpec {
  using Params = FakeParams;

  std::string name() const { return concat("fake_", Operator, '_', length); }
  Kernel build(Target /*target*/) const { return {}; }
  bool operator==(const FakeSpec&) const = default;

  int length;
};

TEST(ProgramTest, BindingFillsInThePointersAndKeepsTheRest) {
  const FakeParams params{nullptr, 7, nullptr, nullptr};
  Program program;
  program.add(FakeSpec<0>{4}, params,
              {{&params.source, Buffer::input},
               {&params.target, Buffer::workspace},
               {&params.operand, operand_buffer(1)}});
  std::array<char, 5> memory{};
  const Buffers buffers{memory.data(), &memory[1], &memory[2], {&memory[3], &memory[4]}};
  FakeParams bound{};
  std::memcpy(&bound, program.launches.front().bind(buffers).data(), sizeof(bound));
  EXPECT_EQ(bound.source, buffers.input);
  EXPECT_EQ(bound.size, 7);
  EXPECT_EQ(bound.target, buffers.workspace);
  EXPECT_EQ(bound.operand, buffers.operands[1]);
}

TEST(ProgramTest, ABindingIntoACopyOfTheParametersIsRefused) {
  const FakeParams params{};
  const FakeParams copy = params;
  EXPECT_TRUE(throws<Error>(
      [&] {
        Program().add(FakeSpec<0>{4}, params, {{&copy.source, Buffer::input}});
      },
      "outside"));
}

TEST(ProgramTest, KernelsAreEqualOnlyIfTheirOperatorAndTheirMembersAre) {
  EXPECT_EQ(KernelSpec::of(FakeSpec<0>{4}), KernelSpec::of(FakeSpec<0>{4}));
  EXPECT_NE(KernelSpec::of(FakeSpec<0>{4}), KernelSpec::of(FakeSpec<0>{8}));
  EXPECT_NE(KernelSpec::of(FakeSpec<0>{4}), KernelSpec::of(FakeSpec<1>{4}));
}

}  // namespace
}  // namespace keel
