#pragma once

#include <netinet/in.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <thread>
#include <vector>

#include "support/temporary_directory.h"

namespace tpgr::testing {

/// Polls `condition`, and returns false after a timeout of 20 seconds.
inline bool wait_until(const std::function<bool()>& condition) {
  for (int attempt = 0; attempt < 4000; ++attempt) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return false;
}

/// A redis-server on a free loopback port. It syncs every write unless `settings` override that.
class RedisServer {
 public:
  explicit RedisServer(const std::string& settings = "") {
    directory_.write("redis.conf", "bind 127.0.0.1\nport " + port_ + "\ndir " + directory_.path().string() +
                                       "\nlogfile log\nsave \"\"\nappendonly yes\nappendfsync always\n" +
                                       settings);
    start();
  }
  ~RedisServer() { kill(); }

  const std::string& port() const { return port_; }
  std::string url(const std::string& login = "") const { return "redis://" + login + "127.0.0.1:" + port_; }

  void start() {
    directory_.write("log", "");
    process_ = spawn({"redis-server", directory_ / "redis.conf"});
    if (!wait_until([&] { return directory_.read("log").contains("Ready to accept"); })) {
      kill();
      throw std::runtime_error("redis-server did not start: " + directory_.read("log"));
    }
  }

  void send_signal(int number) const {
    if (process_ != 0) ::kill(process_, number);
  }

  void kill() {
    send_signal(SIGKILL);
    if (process_ != 0) waitpid(process_, nullptr, 0);
    process_ = 0;
  }

  void run_command(std::vector<std::string> tokens) const {
    tokens.insert(tokens.begin(), {"redis-cli", "-h", "127.0.0.1", "-p", port_});
    waitpid(spawn(tokens), nullptr, 0);
  }

 private:
  static pid_t spawn(std::vector<std::string> tokens) {
    std::vector<char*> arguments(tokens.size() + 1);
    for (std::size_t i = 0; i < tokens.size(); ++i) arguments[i] = tokens[i].data();
    pid_t process = 0;
    if (posix_spawnp(&process, tokens[0].c_str(), nullptr, nullptr, arguments.data(), environ) != 0) {
      throw std::runtime_error("cannot run " + tokens[0]);
    }
    return process;
  }

  static std::string find_free_port() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    const int probe = socket(AF_INET, SOCK_STREAM, 0);
    if (probe < 0) throw std::runtime_error("cannot make a socket");
    const bool bound = bind(probe, generic, size) == 0 && getsockname(probe, generic, &size) == 0;
    close(probe);
    if (!bound) throw std::runtime_error("no free port");
    return std::to_string(ntohs(address.sin_port));
  }

  TemporaryDirectory directory_;
  std::string port_ = find_free_port();
  pid_t process_ = 0;
};

}  // namespace tpgr::testing
