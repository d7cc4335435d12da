#include "plugin/settings/settings.h"

#include <gtest/gtest.h>

#include <array>
#include <map>

#include "tests/support/expectations.h"

namespace keel {
namespace {

using Variables = std::map<std::string, std::string>;

Settings read(const Variables& variables) {
  return Settings::read([&](const char* name) {
    const auto found = variables.find(name);
    return found == variables.end() ? nullptr : found->second.c_str();
  });
}

TEST(SettingsTest, UnsetAndEmptyVariablesGiveTheDefaults) {
  const Settings settings =
      read({{"KEEL_ALLOCATOR", " "}, {"KEEL_ALLOC_CONF", ","}, {"KEEL_LOG", ""}});
  EXPECT_FALSE(settings.strategy);
  EXPECT_EQ(settings.allocator.page_size, 16_MiB);
  EXPECT_EQ(settings.allocator.limit.on_gpu(80_GiB), 80_GiB);
  EXPECT_FALSE(settings.override_fft);
  EXPECT_EQ(settings.plan_count, 1024);
  EXPECT_EQ(settings.plan_bytes->bytes, 256_MiB);
  EXPECT_EQ(settings.log_level, Log::Level::warning);
  EXPECT_NO_THROW(settings.check_compatible(Strategy::native));
}

TEST(SettingsTest, TransformsAreExpectedUnlessOnlyAllocatorsAreAskedForOrAllIsOff) {
  EXPECT_TRUE(read({}).expects_transforms);
  EXPECT_TRUE(read({{"KEEL_ALLOCATOR", "paged"}, {"KEEL_FFT", "1"}}).expects_transforms);
  EXPECT_FALSE(read({{"KEEL_ALLOCATOR", "paged"}}).expects_transforms);
  EXPECT_FALSE(read({{"KEEL_ALLOC_CONF", "cpu:true"}}).expects_transforms);
  EXPECT_FALSE(read({{"KEEL_FFT", "0"}}).expects_transforms);
}

TEST(SettingsTest, CaseAndSpacesDoNotMatter) {
  const Settings settings = read({{"KEEL_ALLOCATOR", " PAGED\r"},
                                  {"KEEL_ALLOC_CONF", " Page_Size : 8 mb , LIMIT:50 % ,"},
                                  {"KEEL_FFT", " True"},
                                  {"KEEL_FFT_CACHE_SIZE", " -1 "},
                                  {"KEEL_FFT_CACHE_MEMSIZE", "-1\n"},
                                  {"KEEL_LOG", "\tDebug"}});
  EXPECT_EQ(settings.strategy, Strategy::paged);
  EXPECT_EQ(settings.allocator.page_size, 8_MiB);
  EXPECT_EQ(settings.allocator.limit.on_gpu(80_GiB), 40_GiB);
  EXPECT_TRUE(settings.override_fft);
  EXPECT_EQ(settings.plan_count, -1);
  EXPECT_FALSE(settings.plan_bytes);
  EXPECT_EQ(settings.log_level, Log::Level::debug);
  EXPECT_EQ(read({{"KEEL_LOG", "WARN"}}).log_level, Log::Level::warning);
}

TEST(SettingsTest, QuotesAroundAValueAreNotPartOfIt) {
  const Settings settings = read({{"KEEL_ALLOCATOR", "\"paged\"\r"},
                                  {"KEEL_FFT", "'1'"},
                                  {"KEEL_LOG", "\"\""},
                                  {"KEEL_CACHE_DIR", "\"/Ann's kernels\""}});
  EXPECT_EQ(settings.strategy, Strategy::paged);
  EXPECT_TRUE(settings.override_fft);
  EXPECT_EQ(settings.log_level, Log::Level::warning);
  EXPECT_EQ(settings.cache_folder, "/Ann's kernels");
}

TEST(SettingsTest, OptionsMayBeWrittenInAnyFormThatHasOneMeaning) {
  for (const char* text :
       {"limit=8G,spill=2G", "limit:8G;spill:2G;", "limit:8G spill:2G",
        "limit = 8 GB  spill : 2 GB", "limit:8G\nspill:2G", "\"limit:8G, spill:2G\"",
        "limit=\"8G\" spill='2G'", "limit:0.125,spill:.03125",
        "limit:8.589934592e9 spill:2.048E3M,pinned:on"}) {
    const AllocatorOptions options = read({{"KEEL_ALLOC_CONF", text}}).allocator;
    EXPECT_EQ(options.limit.on_gpu(64_GiB), 8_GiB) << text;
    EXPECT_EQ(options.spill.on_gpu(64_GiB), 2_GiB) << text;
  }
  EXPECT_EQ(parse_size("8e9").value().bytes, 8'000'000'000);
  EXPECT_EQ(parse_size("1.0").value().on_gpu(64_GiB), 64_GiB);
}

TEST(SettingsTest, EachStrategyGetsItsOptions) {
  const auto policy = [](const char* strategy, const char* options) {
    const Settings settings = read({{"KEEL_ALLOCATOR", strategy}, {"KEEL_ALLOC_CONF", options}});
    return settings.allocator.policy(settings.strategy.value(), 100_GiB);
  };
  EXPECT_EQ(policy("Round", "").reserve, 5_GiB);
  EXPECT_EQ(policy("round", "").rounding(17_MiB), 32_MiB);
  EXPECT_EQ(policy("round", "linear_cutoff: 20,limit:4M").rounding(17_MiB), 17_MiB);
  EXPECT_EQ(policy("round", "round_to:64K").rounding(1), 64_KiB);
  EXPECT_EQ(policy("naive", "").rounding(8193), 12288);
  EXPECT_EQ(policy("naive", "reserve:0").reserve, 0);
  EXPECT_EQ(policy("naive", "reserve:2G").reserve, 2_GiB);
  EXPECT_FALSE(policy("unpooled", "limit:1G,pinned:False").caches);
}

TEST(SettingsTest, TheCpuPoolNeedsNoStrategy) {
  const auto cache = [](const char* options) {
    const Settings settings = read({{"KEEL_ALLOCATOR", "native"}, {"KEEL_ALLOC_CONF", options}});
    EXPECT_FALSE(settings.allocator.requires_keel_allocator());
    return settings.allocator.cpu_cache;
  };
  EXPECT_EQ(cache("cpu:True"), 1_GiB);
  EXPECT_EQ(cache("cpu:1"), 1_GiB);
  EXPECT_EQ(cache("cpu: 4 GB"), 4_GiB);
  EXPECT_FALSE(cache("cpu:0"));
}

TEST(SettingsTest, SpillIsOffUnlessGivenAndNeedsPages) {
  const auto spill = [](const char* options, const char* strategy = "paged",
                        const char* other = "") {
    const Settings settings =
        read({{"KEEL_ALLOCATOR", strategy}, {"KEEL_ALLOC_CONF", options}, {other, "1"}});
    return settings.allocator.policy(Strategy::paged, 80_GiB).spill;
  };
  EXPECT_EQ(spill(""), 0);
  EXPECT_EQ(spill("spill:0"), 0);
  EXPECT_EQ(spill(" Spill : 16 GB"), 16_GiB);
  EXPECT_EQ(spill("spill:25%"), 20_GiB);
  EXPECT_TRUE(throws<InvalidArgument>([&] { spill("spill:8M"); }, "one page takes 16.00 MiB"));
  EXPECT_TRUE(throws<InvalidArgument>([&] { spill("spill:1G", "guard"); }, "has no effect"));
  for (const char* other :
       {"PYTORCH_NO_CUDA_MEMORY_CACHING", "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK"}) {
    EXPECT_TRUE(throws<InvalidArgument>([&] { spill("spill:1G", "paged", other); }, other));
  }
}

TEST(SettingsTest, EveryUnitIsBinary) {
  for (const char* text :
       {"1.5G", "1.5GB", "1.5 GiB", "1.5Gi", "1536m", "1572864K", "1610612736"}) {
    EXPECT_EQ(parse_size(text).value().bytes, 1536_MiB) << text;
  }
  for (const char* text : {"", "G", "-1G", "1.5", "1,5G", "1e", "1e99", "8X", "8GG", "101%", "inf",
                           "nanG", "99999999T", "0x10"}) {
    EXPECT_FALSE(parse_size(text)) << text;
  }
}

TEST(SettingsTest, AnErrorNamesTheVariableTheValueAndTheChoices) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"KEEL_ALLOCATOR", "pagd",
       " is not a strategy. Choose paged, round, naive, unpooled, guard or native."},
      {"KEEL_ALLOC_CONF", "limt:1G", ": limt is not an option. Choose limit, page_size, spill,"},
      {"KEEL_ALLOC_CONF", "spill:16", ": spill must be 0, a share of the GPU"},
      {"KEEL_ALLOC_CONF", "spill:true", ": spill must be 0, a share of the GPU"},
      {"KEEL_ALLOC_CONF", "spill:2T", ": spill must be 0, a share of the GPU"},
      {"KEEL_ALLOC_CONF", "8G", ": \"8g\" is not key:value. Write, say, limit:40G"},
      {"KEEL_ALLOC_CONF", "limit:8Gspill:1G", ": limit must be a size such as"},
      {"KEEL_ALLOC_CONF", "limit: spill:1G", ": limit must be a size such as"},
      {"KEEL_ALLOCATOR", "\"paged'", " is not a strategy."},
      {"KEEL_ALLOC_CONF", "limit:1,5G", ": \"5g\" is not key:value."},
      {"KEEL_ALLOC_CONF", "limit:1", ": limit must be a size such as"},
      {"KEEL_ALLOC_CONF", "limit:01", ": limit must be a size such as"},
      {"KEEL_ALLOC_CONF", "limit:1.5", ": limit must be a size such as"},
      {"KEEL_ALLOC_CONF", "limit:40", ": limit must be a size such as"},
      {"KEEL_ALLOC_CONF", "reserve:5", ": reserve must be 0, a share of the GPU such as 5%"},
      {"KEEL_ALLOC_CONF", "round_to:3000", ": round_to must be a power of two"},
      {"KEEL_ALLOC_CONF", "round_to:256", ": round_to must be a power of two"},
      {"KEEL_ALLOC_CONF", "linear_cutoff:19", ": linear_cutoff must be an exponent"},
      {"KEEL_ALLOC_CONF", "linear_cutoff:35", ": linear_cutoff must be an exponent"},
      {"KEEL_ALLOC_CONF", "linear_cutoff:16M", ": linear_cutoff must be an exponent"},
      {"KEEL_ALLOC_CONF", "pinned:", ": pinned must be true or false"},
      {"KEEL_ALLOC_CONF", "cpu:4", ": cpu must be true, false, or the size"},
      {"KEEL_ALLOC_CONF", "cpu:10%", ": cpu must be true, false, or the size"},
      {"KEEL_ALLOC_CONF", "limit:0%", ": limit must be"},
      {"KEEL_ALLOC_CONF", "limit:1G,limit:2G", ": limit is given twice."},
      {"KEEL_ALLOC_CONF", "page_size:3M", ": page_size must be a multiple of 2MiB"},
      {"KEEL_ALLOC_CONF", "page_size:1%", ": page_size must be a multiple of 2MiB"},
      {"KEEL_FFT", "2", " is neither on nor off. Choose 1, true,"},
      {"KEEL_FFT_CACHE_SIZE", "-2", " is not a number of plans. Choose"},
      {"KEEL_FFT_CACHE_SIZE", "1k", " is not a number of plans. Choose"},
      {"KEEL_FFT_CACHE_MEMSIZE", "lots", " is not a size. Choose"},
      {"KEEL_LOG", "loud", " is not a level. Choose error, warning, info or debug."},
  };
  for (const auto& wrong : cases) {
    EXPECT_TRUE(throws<InvalidArgument>(
        [&] {
          read({{wrong[0], wrong[1]}});
        },
        concat(wrong[0], '=', wrong[1], wrong[2])));
  }
}

TEST(SettingsTest, SettingsThatCannotApplyAreRefused) {
  const auto refuses = [](const Variables& variables, const char* part) {
    return throws<InvalidArgument>([&] { read(variables); }, part);
  };
  EXPECT_TRUE(
      refuses({{"KEEL_ALLOCATOR", "native"}, {"KEEL_ALLOC_CONF", "limit:1G"}}, "no effect"));
  for (const auto& [strategy, options, reason] : std::vector<std::array<const char*, 3>>{
           {"paged", "limit:1M", "the smallest page takes 2 MiB"},
           {"paged", "reserve:1%", "reserve has no effect on the paged allocator"},
           {"naive", "linear_cutoff:20", "Set KEEL_ALLOCATOR=round, or remove linear_cutoff."},
           {"round", "page_size:2M", "page_size has no effect"},
           {"unpooled", "round_to:512", "round_to has no effect"},
           {"native", "cpu:true,pinned:true", "pinned has no effect"}}) {
    EXPECT_TRUE(refuses({{"KEEL_ALLOCATOR", strategy}, {"KEEL_ALLOC_CONF", options}}, reason));
  }
  EXPECT_TRUE(refuses({{"KEEL_ALLOCATOR", "paged"},
                       {"KEEL_ALLOC_CONF", "spill:1G"},
                       {"PYTORCH_ALLOC_CONF", "a:b, expandable_segments : False"}},
                      "spill needs pages, which PYTORCH_ALLOC_CONF"));
  EXPECT_NO_THROW(read({{"KEEL_ALLOCATOR", "paged"}, {"PYTORCH_ALLOC_CONF", "backend:native"}}));
  EXPECT_NO_THROW(read({{"KEEL_ALLOCATOR", "paged"},
                        {"PYTORCH_CUDA_ALLOC_CONF", "roundup_power2_divisions:[256:1,>:4]"}}));
}

TEST(SettingsTest, PyTorchsOwnVariablesAreReadAsPyTorchReadsThem) {
  EXPECT_FALSE(read({{"PYTORCH_NO_CUDA_MEMORY_CACHING", "1"}}).caching);
  EXPECT_TRUE(read({{"PYTORCH_NO_CUDA_MEMORY_CACHING", "0"}}).caching);
  const std::string hook = "TORCH_NCCL_USE_TENSOR_REGISTER_ALLOCATOR_HOOK";
  EXPECT_EQ(read({{hook, "True"}}).nccl_needs_segments, hook + "=True");
  EXPECT_EQ(read({{hook, "0"}}).nccl_needs_segments, "");
  EXPECT_EQ(read({{"NCCL_GRAPH_REGISTER", "1"}}).nccl_needs_segments, "NCCL_GRAPH_REGISTER=1");
  EXPECT_EQ(read({{"NCCL_GRAPH_REGISTER", "0"}}).nccl_needs_segments, "");
  EXPECT_EQ(turns_expandable_segments_off("max_split_size_mb:64"), std::nullopt);
  EXPECT_EQ(turns_expandable_segments_off("expandable_segments:True"), false);
  EXPECT_EQ(read({{"PYTORCH_ALLOC_CONF", "expandable_segments:False"},
                  {"PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"}})
                .torch_wants_segments,
            "");
}

TEST(SettingsTest, TheCacheFolderKeepsItsCaseAndFollowsXdg) {
  Variables variables;
  EXPECT_EQ(read(variables).cache_folder, "");
  variables["HOME"] = "/home/a";
  variables["XDG_CACHE_HOME"] = "relative";
  EXPECT_EQ(read(variables).cache_folder, "/home/a/.cache/torch_keel");
  variables["XDG_CACHE_HOME"] = "/xdg";
  EXPECT_EQ(read(variables).cache_folder, "/xdg/torch_keel");
  variables["KEEL_CACHE_DIR"] = " ~/My Kernels ";
  EXPECT_EQ(read(variables).cache_folder, "/home/a/My Kernels");
}

TEST(SettingsTest, TheJitSwitchesAreOffUnlessSet) {
  EXPECT_EQ(read({{"HOME", "/home/a"}}).jit.dump_folder, "");
  EXPECT_FALSE(read({}).jit.report_resources);
  const Settings settings =
      read({{"HOME", "/home/a"}, {"KEEL_JIT_DUMP_DIR", "~/dumps"}, {"KEEL_JIT_REPORT", "1"}});
  EXPECT_EQ(settings.jit.dump_folder, "/home/a/dumps");
  EXPECT_TRUE(settings.jit.report_resources);
}

}  // namespace
}  // namespace keel
