#include "runtime/mailbox.h"

#include <gtest/gtest.h>

#include <thread>

namespace keel {
namespace {

using std::chrono::milliseconds;

TEST(MailboxTest, ANoticeIsReadOnlyOnceTheReaderHasComeBack) {
  Mailbox mailbox;
  EXPECT_TRUE(mailbox.wait_until_read(milliseconds(0)));
  mailbox.post({7, "lost"});
  EXPECT_FALSE(mailbox.wait_until_read(milliseconds(0)));
  EXPECT_EQ(mailbox.take().at(0).error, "lost");
  EXPECT_FALSE(mailbox.wait_until_read(std::chrono::hours(1)));
  mailbox.close();
  mailbox.post({8, ""});
  EXPECT_TRUE(mailbox.take().empty());
  EXPECT_TRUE(mailbox.wait_until_read(milliseconds(0)));
}

TEST(MailboxTest, TheReaderGetsEveryTicketInOrder) {
  Mailbox mailbox;
  std::int64_t next = 0;
  const std::jthread reader([&] {
    for (auto notices = mailbox.take(); !notices.empty(); notices = mailbox.take()) {
      for (const Mailbox::Notice& notice : notices) next += notice.ticket == next ? 1 : 0;
    }
  });
  for (int ticket = 0; ticket < 10000; ++ticket) mailbox.post({ticket, ""});
  EXPECT_TRUE(mailbox.wait_until_read(milliseconds(30000)));
  EXPECT_EQ(next, 10000);
  mailbox.close();
}

}  // namespace
}  // namespace keel
