/// @file
/// The library's exceptions.
#pragma once

#include <stdexcept>

namespace tpgr {

/// An invalid file, option or argument. The message gives the location and how to correct it.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown when the caller stops an operation before it has a result.
class Cancelled : public std::runtime_error {
 public:
  Cancelled() : std::runtime_error("interrupted before there was a model to keep") {}
};

}  // namespace tpgr
