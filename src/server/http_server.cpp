// Beast, because cpp-httplib 0.11 cannot tell a handler that its client has left.
#include "server/http_server.h"

#include <poll.h>
#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <limits>
#include <list>
#include <thread>
#include <utility>  // Asio 1.74 needs it and does not include it.
#include <vector>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>

#include "base/error.h"

namespace idem {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr std::size_t kMaxConnections = 4096;
constexpr std::size_t kMaxHeaderBytes = 64 << 10;
constexpr std::size_t kReadBytes = 64 << 10;
constexpr std::chrono::milliseconds kStallLimit = 5min;
constexpr std::chrono::seconds kHeaderLimit = 10s;
constexpr std::chrono::milliseconds kLingerLimit = 2s;

bool is_loopback(const asio::ip::address& address) {
  if (address.is_v6() && address.to_v6().is_v4_mapped()) {
    return asio::ip::make_address_v4(asio::ip::v4_mapped, address.to_v6()).is_loopback();
  }
  return address.is_loopback();
}

// A blocking stream that gives up on a slow peer, which Asio's own never does.
class Stream {
 public:
  explicit Stream(tcp::socket& socket) : socket_(socket) {
    socket_.non_blocking(true);
    socket_.set_option(tcp::no_delay(true));
  }

  // The reads that follow share this time, so that a trickle of bytes cannot prolong it.
  void read_within(Clock::duration limit) { read_deadline_ = Clock::now() + limit; }
  bool wait_for_bytes() { return poll_for(POLLIN, kStallLimit) != 0; }

  template <class Buffers>
  std::size_t read_some(const Buffers& buffers, error_code& error) {
    return when_ready(POLLIN, read_deadline_, error,
                      [&] { return socket_.read_some(buffers, error); });
  }
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers, error_code& error) {
    return when_ready(POLLOUT, Clock::now() + kStallLimit, error,
                      [&] { return socket_.write_some(buffers, error); });
  }
  // Beast asks that the throwing forms be declared, and does not call them.
  template <class Buffers>
  std::size_t read_some(const Buffers& buffers);
  template <class Buffers>
  std::size_t write_some(const Buffers& buffers);

  bool from_loopback() const {
    error_code error;
    const tcp::endpoint peer = socket_.remote_endpoint(error);
    return !error && is_loopback(peer.address());
  }

  bool peer_left() { return poll_for(POLLRDHUP, 0ms) > 0; }

  // Closing with bytes unread resets the connection, which could lose the reply.
  void linger() {
    ::shutdown(socket_.native_handle(), SHUT_WR);
    error_code error;
    std::vector<char> ignored(kReadBytes);
    read_within(kLingerLimit);
    while (!error) read_some(asio::buffer(ignored), error);
  }

 private:
  int poll_for(short events, Clock::duration limit) {
    pollfd watched{.fd = socket_.native_handle(), .events = events};
    return ::poll(&watched, 1,
                  static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(limit).count()));
  }

  template <class Transfer>
  std::size_t when_ready(short events, Clock::time_point deadline, error_code& error,
                         const Transfer& transfer) {
    for (auto now = Clock::now(); now < deadline; now = Clock::now()) {
      const std::size_t size = transfer();
      if (error != asio::error::would_block) return size;
      poll_for(events, deadline - now);
    }
    error = asio::error::timed_out;
    return 0;
  }

  tcp::socket& socket_;
  Clock::time_point read_deadline_;
};

class SocketExchange final : public Exchange {
 public:
  SocketExchange(Stream& stream, boost::beast::flat_buffer& buffer)
      : stream_(stream), buffer_(buffer) {
    parser_.header_limit(kMaxHeaderBytes);
    parser_.body_limit(std::numeric_limits<std::uint64_t>::max());  // Each route has its own.
  }

  // Returns whether the connection can carry another request.
  bool serve(const HttpServer::Handler& handler) {
    if (buffer_.size() == 0 && !stream_.wait_for_bytes()) return false;
    error_code error;
    stream_.read_within(kHeaderLimit);
    http::read_header(stream_, buffer_, parser_, error);
    if (error && !parser_.got_some()) throw Disconnected();
    if (error == asio::error::timed_out) {
      reply(408, "text/plain",
            fmt::format("expected all headers within {} seconds", kHeaderLimit.count()));
      return false;
    }
    if (error) {
      reply(400, "text/plain", fmt::format("expected an HTTP request: {}", error.message()));
      return false;
    }
    handler(*this);
    if (streaming_ && head_.chunked()) send(http::make_chunk_last());
    return head_.keep_alive();
  }

  std::string_view method() const override { return parser_.get().method_string(); }
  std::string_view path() const override {
    const std::string_view target = parser_.get().target();
    return target.substr(0, target.find('?'));
  }
  std::string_view header(std::string_view name) const override { return parser_.get()[name]; }
  bool from_loopback() const override { return stream_.from_loopback(); }

  void read_body(std::uint64_t limit, const std::function<void(std::string_view)>& sink) override {
    check_body_size(parser_.content_length().value_or(0), limit);
    if (boost::beast::iequals(header("Expect"), "100-continue")) {
      send(asio::buffer(std::string_view("HTTP/1.1 100 Continue\r\n\r\n")));
    }
    std::vector<char> piece(kReadBytes);
    for (std::uint64_t total = 0; !parser_.is_done();) {
      auto& body = parser_.get().body();
      body.data = piece.data();
      body.size = piece.size();
      error_code error;
      stream_.read_within(kStallLimit);
      http::read(stream_, buffer_, parser_, error);
      if (error && error != http::error::need_buffer) {
        invalid("cannot read the request body: {}", error.message());
      }
      const std::size_t size = piece.size() - body.size;
      check_body_size(total += size, limit);
      sink({piece.data(), size});
    }
  }

  void set_header(std::string_view name, std::string_view value) override {
    head_.set(name, value);
  }

  void reply(int status, std::string_view type, std::string_view body) override {
    head_.result(status);
    if (status != 204) head_.content_length(body.size());
    send_head(type, true);
    if (method() != "HEAD") send(asio::buffer(body));
  }

  void stream(std::string_view type, std::string_view piece) override {
    if (!std::exchange(streaming_, true)) {
      // HTTP/1.0, which nginx speaks by default, has no chunks: closing ends the body.
      head_.chunked(parser_.get().version() >= 11);
      send_head(type, head_.chunked());
    }
    if (piece.empty()) return;
    if (head_.chunked()) {
      send(http::make_chunk(asio::buffer(piece)));
    } else {
      send(asio::buffer(piece));
    }
  }
  bool streaming() const override { return streaming_; }

  void check_connected() override {
    if (stream_.peer_left()) throw Disconnected();
  }

 private:
  void send_head(std::string_view type, bool has_length) {
    if (!type.empty()) head_.set(http::field::content_type, type);
    // An unread body must not be taken for the next request.
    head_.keep_alive(has_length && parser_.is_done() && parser_.get().keep_alive());
    http::response_serializer<http::empty_body> serializer(head_);
    error_code error;
    http::write_header(stream_, serializer, error);
    if (error) throw Disconnected();
  }

  template <class Buffers>
  void send(const Buffers& buffers) {
    error_code error;
    asio::write(stream_, buffers, error);
    if (error) throw Disconnected();
  }

  Stream& stream_;
  boost::beast::flat_buffer& buffer_;
  http::request_parser<http::buffer_body> parser_;
  http::response<http::empty_body> head_;
  bool streaming_ = false;
};

void serve_connection(tcp::socket& socket, const HttpServer::Handler& handler) {
  try {
    Stream stream(socket);
    boost::beast::flat_buffer buffer(kMaxHeaderBytes + kReadBytes);
    buffer.reserve(kReadBytes);  // Beast reads only as much at a time as there is room for.
    while (SocketExchange(stream, buffer).serve(handler)) {
    }
    stream.linger();
  } catch (const Disconnected&) {
    return;
  } catch (const std::exception& error) {
    fmt::print(stderr, "a connection failed: {}\n", error.what());
  }
}

// The usual soft limit of 1,024 files is below kMaxConnections.
void raise_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

// Only the thread in run() touches this.
class HttpServer::Listener {
 public:
  Listener(const std::string& host, int port) {
    const auto found = tcp::resolver(io_).resolve(host, std::to_string(port));
    // For a name such as localhost, clients are likeliest to try IPv4.
    tcp::endpoint endpoint = *found.begin();
    for (const auto& entry : found) {
      if (endpoint.address().is_v6()) endpoint = entry;
    }
    acceptor_ = tcp::acceptor(io_, endpoint);
  }

  tcp::endpoint endpoint() const { return acceptor_.local_endpoint(); }

  void run(const Handler& handler) {
    signals_.async_wait([this](error_code, int) { io_.stop(); });
    accept(handler);
    io_.run();
    signals_.clear();  // A second signal ends the process at once.
    acceptor_.close();
    for (Connection& each : connections_) ::shutdown(each.socket.native_handle(), SHUT_RDWR);
    for (Connection& each : connections_) each.thread.join();
    connections_.clear();
  }

 private:
  struct Connection {
    tcp::socket socket;
    std::thread thread;
  };

  void accept(const Handler& handler) {
    acceptor_.async_accept([this, &handler](error_code error, tcp::socket socket) {
      if (error) {
        std::this_thread::sleep_for(10ms);  // Probably out of files, until some client leaves.
      } else if (connections_.size() < kMaxConnections) {
        start(std::move(socket), handler);
      }
      accept(handler);
    });
  }

  void start(tcp::socket socket, const Handler& handler) {
    const auto connection = connections_.insert(connections_.end(), {std::move(socket), {}});
    try {
      connection->thread = std::thread([this, connection, &handler] {
        serve_connection(connection->socket, handler);
        asio::post(io_, [this, connection] {
          connection->thread.join();
          connections_.erase(connection);
        });
      });
    } catch (const std::system_error&) {
      connections_.erase(connection);  // Out of threads.
    }
  }

  asio::io_context io_;
  asio::signal_set signals_{io_, SIGINT, SIGTERM};
  tcp::acceptor acceptor_{io_};
  std::list<Connection> connections_;
};

HttpServer::HttpServer(const std::string& host, int port) {
  raise_file_limit();
  try {
    listener_ = std::make_unique<Listener>(host, port);
  } catch (const boost::system::system_error& error) {
    fail(Error::Kind::kFailed, "cannot listen on {} port {}: {}. OLLAMA_HOST sets another address",
         host, port, error.code().message());
  }
}

HttpServer::~HttpServer() = default;

std::string HttpServer::address() const {
  const tcp::endpoint endpoint = listener_->endpoint();
  const std::string host = endpoint.address().to_string();
  return fmt::format("{}:{}", endpoint.address().is_v6() ? "[" + host + "]" : host,
                     endpoint.port());
}

bool HttpServer::on_loopback() const {
  return is_loopback(listener_->endpoint().address());
}

void HttpServer::run(const Handler& handler) {
  listener_->run(handler);
}

}  // namespace idem
