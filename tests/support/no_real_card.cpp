#include "tests/support/test_card.h"

namespace keel {

std::unique_ptr<TestCard> make_real_card() { return nullptr; }

}  // namespace keel
