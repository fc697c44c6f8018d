#include "support/system.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <regex.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <fstream>
#include <sstream>
#include <system_error>

namespace {

template <typename Number>
Number checked(Number result, const std::string &what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

sockaddr_in loopback(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(static_cast<uint16_t>(port));
  return address;
}

bool has_phrase(const std::string &text, const std::string &phrase) {
  for (size_t at = text.find(phrase); at != std::string::npos; at = text.find(phrase, at + 1)) {
    bool starts_word = at == 0 || isalnum(text[at - 1]) == 0;
    if (starts_word && isalnum(text[at + phrase.size()]) == 0) return true;
  }
  return false;
}

}  // namespace

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void sleep_seconds(double seconds) {
  usleep(static_cast<useconds_t>(seconds * 1e6));
}

bool eventually(const std::function<bool()> &condition, double seconds) {
  double deadline = seconds_now() + seconds;
  while (!condition()) {
    if (seconds_now() > deadline) return false;
    sleep_seconds(0.001);
  }
  return true;
}

void set_env(const std::string &name, const std::string &value) {
  checked(value.empty() ? unsetenv(name.c_str()) : setenv(name.c_str(), value.c_str(), 1), name);
}

double number_in_env(const char *name, double by_default) {
  const char *text = getenv(name);
  return text != nullptr ? std::stod(text) : by_default;
}

std::string read_file(const std::string &path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

void write_file(const std::string &path, const std::string &text) {
  std::ofstream file(path);
  if (!(file << text << std::flush)) throw std::system_error(errno, std::generic_category(), path);
}

void remove_tree(const std::string &folder) {
  auto remove_one = [](const char *path, const struct stat *, int, FTW *) { return remove(path); };
  nftw(folder.c_str(), remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

size_t count_entries(const std::string &folder) {
  DIR *entries = opendir(folder.c_str());
  if (entries == nullptr) throw std::system_error(errno, std::generic_category(), folder);
  size_t count = 0;
  while (readdir(entries) != nullptr) count++;
  closedir(entries);
  return count;
}

std::string build_path(const std::string &relative) {
  std::string program(PATH_MAX, '\0');
  program.resize(checked(readlink("/proc/self/exe", program.data(), program.size()), "readlink"));
  return program.substr(0, program.rfind('/')) + "/../" + relative;
}

std::vector<std::string> lines_of(const std::string &text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

std::vector<std::string> words_of(const std::string &text) {
  std::vector<std::string> words;
  std::istringstream stream(text);
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

testing::AssertionResult matches(const std::string &text, const std::string &pattern) {
  regex_t expression;
  if (regcomp(&expression, pattern.c_str(), REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0) {
    throw std::invalid_argument("bad pattern " + pattern);
  }
  bool found = regexec(&expression, text.c_str(), 0, nullptr, 0) == 0;
  regfree(&expression);
  return testing::AssertionResult(found) << "looked for /" << pattern << "/ in:\n" << text;
}

testing::AssertionResult mentions(const std::string &text,
                                  const std::vector<std::string> &phrases) {
  for (const std::string &phrase : phrases) {
    if (!has_phrase(text, phrase)) {
      return testing::AssertionFailure() << "no \"" << phrase << "\" in:\n" << text;
    }
  }
  return testing::AssertionSuccess() << text;
}

Outcome run_program(std::vector<std::string> arguments) {
  std::vector<char *> argv(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); i++) argv[i] = arguments[i].data();
  int ends[2];
  checked(pipe2(ends, O_CLOEXEC), "pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child = 0;
  int error = posix_spawnp(&child, arguments[0].c_str(), &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  std::string output;
  char block[4096];
  for (ssize_t got = 0; (got = read(ends[0], block, sizeof block)) > 0;) output.append(block, got);
  close(ends[0]);
  if (error != 0) throw std::system_error(error, std::generic_category(), arguments[0]);
  int status = 0;
  checked(waitpid(child, &status, 0), "waitpid");
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

ReservedPort::ReservedPort()
    : socket_(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket")) {
  int on = 1;
  checked(setsockopt(socket_, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "setsockopt");
  sockaddr_in address = loopback(0);
  socklen_t length = sizeof address;
  checked(bind(socket_, reinterpret_cast<sockaddr *>(&address), length), "bind");
  checked(getsockname(socket_, reinterpret_cast<sockaddr *>(&address), &length), "getsockname");
  number_ = ntohs(address.sin_port);
}

ReservedPort::~ReservedPort() {
  close(socket_);
}

int ReservedPort::connect() const {
  int client = checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
  sockaddr_in address = loopback(number_);
  if (::connect(client, reinterpret_cast<sockaddr *>(&address), sizeof address) == 0) return client;
  close(client);
  return -1;
}
