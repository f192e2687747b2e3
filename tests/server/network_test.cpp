#include "http/network.h"

#include <gmock/gmock.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "http/model_file_cache.h"
#include "support/planted.h"
#include "support/temporary_directory.h"
#include "tpgr/tpgr.h"

namespace tpgr::server {
namespace {

/// A connection to a loopback server, with a small receive buffer.
class LoopbackSocket {
 public:
  explicit LoopbackSocket(const Network& network) {
    const int buffer_bytes = 64 << 10;
    setsockopt(descriptor_, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes);
    const timeval timeout{.tv_sec = 20};
    setsockopt(descriptor_, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    const std::string url = network.get_url();
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(std::stoi(url.substr(url.rfind(':') + 1))),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(descriptor_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  }
  LoopbackSocket(const LoopbackSocket&) = delete;
  LoopbackSocket& operator=(const LoopbackSocket&) = delete;
  ~LoopbackSocket() { close(descriptor_); }

  void send_request() const {
    const std::string_view request = "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
    EXPECT_EQ(write(descriptor_, request.data(), request.size()), std::ssize(request));
  }

  /// Returns fewer than `count` bytes only if the server has closed the connection.
  std::string receive_bytes(size_t count) const {
    std::string bytes(count, '\0');
    const ssize_t size = recv(descriptor_, bytes.data(), count, MSG_WAITALL);
    EXPECT_GE(size, 0);
    bytes.resize(std::max<ssize_t>(size, 0));
    return bytes;
  }

 private:
  int descriptor_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

class NetworkTest : public ::testing::Test {
 protected:
  static constexpr size_t kBodyBytes = 32 << 20;  // More than the kernel buffers.

  void start_network(ConnectionTimeouts timeouts) {
    network.emplace("127.0.0.1", 0, 1, timeouts);
    network->start(
        {[this](const HttpRequest&, const ResponseCallback& respond) { respond({.shared_body = body}); }});
  }
  void TearDown() override { network->stop(); }

  bool wait_for_body_references(long count) const {
    for (int attempt = 0; attempt < 2000 && body.use_count() != count; ++attempt)
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return body.use_count() == count;
  }

  std::shared_ptr<const std::string> body = std::make_shared<std::string>(kBodyBytes, 'x');
  std::optional<Network> network;
};

TEST_F(NetworkTest, ClosesAConnectionAfterTheIdleTimeout) {
  static_assert(ConnectionTimeouts().idle > std::chrono::seconds(600), "load balancers wait up to 600 s");
  start_network({.idle = std::chrono::milliseconds(100)});
  EXPECT_EQ(LoopbackSocket(*network).receive_bytes(1), "");
}

TEST_F(NetworkTest, ASlowDownloadOutlastsTheSendTimeout) {
  start_network({.send = std::chrono::milliseconds(1500)});
  const LoopbackSocket client(*network);
  client.send_request();
  std::string response;
  // Too slow for the server's socket to become writable again within the timeout.
  for (int step = 0; step < 40; ++step) {
    response += client.receive_bytes(16 << 10);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  response += client.receive_bytes(kBodyBytes);
  EXPECT_TRUE(response.substr(response.find("\r\n\r\n") + 4) == *body);
}

TEST_F(NetworkTest, StalledDownloadsShareTheBodyUntilTheSendTimeout) {
  start_network({.send = std::chrono::seconds(2)});
  const LoopbackSocket first(*network);
  const LoopbackSocket second(*network);
  first.send_request();
  second.send_request();
  EXPECT_TRUE(wait_for_body_references(3));
  EXPECT_TRUE(wait_for_body_references(1));
  EXPECT_LT(first.receive_bytes(kBodyBytes).size(), kBodyBytes);
}

TEST(ModelFileCache, SerializesAModelOnceWhileItIsBeingDownloaded) {
  const testing::TemporaryDirectory directory;
  TrainOptions options;
  options.beam = 2;
  options.rounds = options.episodes = 1;
  const Data data = Data::read(directory.write("log.csv", testing::make_planted_log(30, 6, 20)));
  LoadedModel loaded_model = *load_model_bytes(train(data, options).model.to_bytes());
  ModelFileCache cache;
  ModelFile file = cache.get_file(loaded_model);
  EXPECT_EQ(*file.bytes, loaded_model.model.to_bytes());
  EXPECT_EQ(cache.get_file(loaded_model).bytes, file.bytes);

  loaded_model.info.checksum = "another model";
  EXPECT_NE(cache.get_file(loaded_model).bytes, file.bytes);
  const std::weak_ptr<const std::string> released = cache.get_file(loaded_model).bytes;
  EXPECT_TRUE(released.expired());
}

}  // namespace
}  // namespace tpgr::server
