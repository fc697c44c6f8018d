// The thread that writes for a proxy.
#include <gtest/gtest.h>
#include <unistd.h>

#include <string>

extern "C" {
#include "os/writer.h"
}

namespace {

ssize_t write_through(writer &writer, int fd, std::string text) {
  iovec part = {text.data(), text.size()};
  msghdr message = {};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  EXPECT_TRUE(writer_ask(&writer, fd, message));
  ssize_t sent = 0;
  while (!writer_answer(&writer, &sent)) usleep(100);
  return sent;
}

TEST(Writer, WritesAndGivesTheError) {
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
  writer writer = {};
  EXPECT_EQ(write_through(writer, ends[0], "one "), 4);
  EXPECT_EQ(write_through(writer, ends[0], "two"), 3);
  char got[8] = "";
  EXPECT_EQ(read(ends[1], got, 7), 7);
  EXPECT_STREQ(got, "one two");
  close(ends[1]);
  EXPECT_EQ(write_through(writer, ends[0], "three"), -1);
  EXPECT_EQ(errno, EPIPE);
  writer_stop(&writer);
  close(ends[0]);
}

}  // namespace
