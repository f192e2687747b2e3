#pragma once

#include <memory>
#include <string>

#include "serve_options.h"
#include "store/journal.h"

namespace tpgr::server {

/// Serves on its own threads from construction. The destructor waits for the requests in progress.
class Server {
 public:
  /// Throws InputError for an invalid option, model, address or store.
  Server(const std::string& model_path, const ServeOptions& options, const LogSink& log);
  ~Server();

  std::string get_url() const;
  /// Reloads the model file on the calling thread, and returns the active model's checksum. If it throws, the
  /// previous model stays active.
  std::string reload();

 private:
  struct Components;
  std::unique_ptr<Components> components_;
};

}  // namespace tpgr::server
