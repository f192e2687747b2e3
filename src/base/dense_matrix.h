#pragma once

#include "base/array.h"
#include "base/matrix.h"

namespace tpgr {

/// A row-major matrix that owns its floats.
class DenseMatrix {
 public:
  DenseMatrix() = default;
  DenseMatrix(size_t rows, size_t cols) : values_(rows * cols), cols_(cols) {}
  explicit DenseMatrix(const ConstMatrix& source) : DenseMatrix(source.rows, source.cols) {
    for (size_t index = 0; index < source.rows; ++index)
      std::ranges::copy(source.row(index), row(index).begin());
  }

  size_t rows() const { return values_.size() / cols_; }
  size_t cols() const { return cols_; }
  std::span<float> row(size_t index) { return values_.slice(index * cols_, cols_); }
  std::span<const float> row(size_t index) const { return values_.slice(index * cols_, cols_); }
  Matrix view() { return {values_.data(), rows(), cols_}; }
  ConstMatrix view() const { return {values_.data(), rows(), cols_}; }
  Array<float>& values() { return values_; }
  const Array<float>& values() const { return values_; }

  static void serialize(auto& self, auto& archive) {
    archive("values", self.values_);
    archive("cols", self.cols_);
  }
  bool is_valid() const { return cols_ > 0 && values_.size() % cols_ == 0; }

 private:
  Array<float> values_;
  size_t cols_ = 1;
};

}  // namespace tpgr
