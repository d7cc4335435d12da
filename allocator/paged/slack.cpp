#include "allocator/paged/slack.h"

#include <algorithm>

namespace keel {
namespace {

constexpr std::size_t kMinSlack = 32_MiB;
/// As aliases pile up the slack grows, by at most a fiftieth of the need.
constexpr std::size_t kAliasesPerSlackPage = 32;
constexpr std::size_t kMaxSlackShare = 50;
/// Blocks that grow pass one hole around among them, and so map only as the heap grows, if there is
/// room for that hole. One alias among them would break their order, and lead to ever more.
constexpr std::size_t kGrowthSlackShare = 12;

}  // namespace

/// Where overlapping streams reserve far more than the peak anyway, the pages pending on them are
/// not counted. They have a bound of their own.
bool Slack::allows(const Proposal& proposal) const {
  const std::size_t need = peak_need_with(proposal.block_size);
  const bool streams_overlap = statistics_.backed_bytes() > need + need / 4;
  const std::size_t pending = streams_overlap ? proposal.pending_pages * page_size_ : 0;
  const std::size_t earned = proposal.aliases / kAliasesPerSlackPage * page_size_;
  const std::size_t more = proposal.block_is_growing ? need / kGrowthSlackShare
                                                     : std::min(earned, need / kMaxSlackShare);
  return statistics_.backed_bytes() - pending + proposal.new_pages * page_size_ <=
         need + kMinSlack + more;
}

std::size_t Slack::peak_need_with(std::size_t size) const {
  return std::max(peak_need_, statistics_.active_bytes.current() + size);
}

}  // namespace keel
