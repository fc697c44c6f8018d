// Small services of the operating system, for tests.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

double seconds_now();
void sleep_seconds(double seconds);

// Polls `condition`, and says whether it held within `seconds`.
bool eventually(const std::function<bool()> &condition, double seconds = 10);

// An empty value removes the variable.
void set_env(const std::string &name, const std::string &value);
double number_in_env(const char *name, double by_default);

std::string read_file(const std::string &path);
void write_file(const std::string &path, const std::string &text);
void remove_tree(const std::string &folder);
size_t count_entries(const std::string &folder);

// Relative to the running program, so that a build folder works wherever it is copied.
std::string build_path(const std::string &relative);

std::vector<std::string> lines_of(const std::string &text);
std::vector<std::string> words_of(const std::string &text);

// `pattern` is a POSIX extended expression, in which ^ and $ match at each line.
testing::AssertionResult matches(const std::string &text, const std::string &pattern);

// Whether each phrase occurs as whole words, so that "LL" is not found in "ALL" nor 8 in 8192.
testing::AssertionResult mentions(const std::string &text, const std::vector<std::string> &phrases);

struct Outcome {
  int status;          // the exit status, or -1 after a signal
  std::string output;  // stdout and stderr together
};

// Call it from a rank, whose job supplies the deadline.
Outcome run_program(std::vector<std::string> arguments);

// A loopback port that stays bound, but not listening, so that no other program is given it.
// A listener with SO_REUSEADDR can still take it.
class ReservedPort {
 public:
  ReservedPort();
  ~ReservedPort();
  ReservedPort(const ReservedPort &) = delete;
  ReservedPort &operator=(const ReservedPort &) = delete;

  int number() const { return number_; }
  std::string address() const { return "127.0.0.1:" + std::to_string(number_); }

  // A new connection, or -1 while nobody listens.
  int connect() const;

 private:
  int socket_;
  int number_;
};
