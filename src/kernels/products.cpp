#include <hwy/cache_control.h>

#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/products.cpp"
#include <hwy/foreach_target.h>

#include "kernels/vectors-inl.h"

// Under AddressSanitizer, each inlined copy of a tile takes half a minute to compile.
#if HWY_IS_ASAN
#define TPGR_TILE_INLINE HWY_NOINLINE
#else
#define TPGR_TILE_INLINE HWY_INLINE
#endif

HWY_BEFORE_NAMESPACE();
namespace tpgr::kernels::HWY_NAMESPACE {
namespace {

/// out(i, :) = start(i, :) + the sum over k of left(i, k) right(k, :). With arbitrary left strides, one
/// routine computes both x W and transpose(x) y.
struct Product {
  const float* left;
  size_t left_row_stride;
  size_t left_depth_stride;
  ConstMatrix right;
  const float* start;  // Null for zero.
  size_t start_stride;
  bool relu;
  Matrix out;
};

/// Accumulates a Rows x Vectors block of the result in registers. A small block uses several independent
/// accumulator chains to hide the latency of multiply-add.
template <size_t Rows, size_t Vectors, class Tag>
TPGR_TILE_INLINE void multiply_tile(const Product& product, size_t row, size_t col) {
  constexpr Tag kVector;
  constexpr size_t kWidth = hn::MaxLanes(kVector);
  constexpr size_t kCells = Rows * Vectors;
  constexpr size_t kChains = kCells <= 2 ? 4 : kCells <= 5 ? 2 : 1;
  const auto offset = [&](size_t cell, size_t stride) {
    return (row + cell / Vectors) * stride + col + cell % Vectors * kWidth;
  };

  hn::Vec<Tag> sums[kChains * kCells];
#pragma GCC unroll 16
  for (size_t cell = 0; cell < kChains * kCells; ++cell) {
    sums[cell] = cell >= kCells || product.start == nullptr
                     ? hn::Zero(kVector)
                     : hn::LoadU(kVector, product.start + offset(cell, product.start_stride));
  }
  const float* left = product.left + row * product.left_row_stride;
  const float* right = product.right.data + col;
  const auto add_next = [&](size_t chain) HWY_ATTR {
#pragma GCC unroll 16
    for (size_t cell = 0; cell < kCells; ++cell) {
      auto& sum = sums[chain * kCells + cell];
      sum = hn::MulAdd(hn::Set(kVector, left[cell / Vectors * product.left_row_stride]),
                       hn::LoadU(kVector, right + cell % Vectors * kWidth), sum);
    }
    left += product.left_depth_stride;
    right += product.right.stride;
  };
  size_t remaining = product.right.rows;
  for (; remaining >= kChains; remaining -= kChains) {
#pragma GCC unroll 4
    for (size_t chain = 0; chain < kChains; ++chain) add_next(chain);
  }
  for (; remaining > 0; --remaining) add_next(0);
#pragma GCC unroll 16
  for (size_t cell = kCells; cell < kChains * kCells; ++cell) sums[cell % kCells] += sums[cell];

  const bool relu = product.relu;
  const Matrix out = product.out;
#pragma GCC unroll 16
  for (size_t cell = 0; cell < kCells; ++cell) {
    hn::StoreU(relu ? hn::Max(sums[cell], hn::Zero(kVector)) : sums[cell], kVector,
               out.data + offset(cell, out.stride));
  }
}

/// Covers the columns from `col` on with the widest tiles that fit.
template <size_t Rows, size_t Vectors>
HWY_INLINE void multiply_strip(const Product& product, size_t row, size_t col) {
  constexpr size_t kWidth = Vectors * hn::MaxLanes(Wide());
  for (; col + kWidth <= product.out.cols; col += kWidth)
    multiply_tile<Rows, Vectors, Wide>(product, row, col);
  if (col == product.out.cols) return;
  if constexpr (Vectors > 1) {
    multiply_strip<Rows, Vectors - 1>(product, row, col);
  } else if constexpr (kWidth > kLanes) {
    multiply_tile<Rows, 1, Narrow>(product, row, col);
  }
}

HWY_INLINE void multiply(const Product& product) {
  size_t row = 0;
  for (; row + 6 <= product.out.rows; row += 6) multiply_strip<6, 2>(product, row, 0);
  for (; row + 2 <= product.out.rows; row += 2) multiply_strip<2, 4>(product, row, 0);
  if (row < product.out.rows) multiply_strip<1, 9>(product, row, 0);
}

/// Calls consume(i, query . vectors.row(rows[i])) for each i. `word_count` equals vectors.cols.
HWY_INLINE void for_each_dot(const PackedMatrix vectors, auto word_count, std::span<const std::uint32_t> rows,
                             const float* HWY_RESTRICT query, auto consume) {
  const auto compute_lane_sums = [&](size_t index) HWY_ATTR {
    const std::uint32_t* words = vectors.row(rows[index]).data();
    Floats total = broadcast(0);
#pragma GCC unroll 8
    for (size_t i = 0; i < static_cast<size_t>(word_count); i += kLanes) {
      const auto pairs = hn::LoadU(kIndexTag, words + i);
      total = hn::MulAdd(hn::BitCast(kTag, hn::ShiftLeft<16>(pairs)), load(query + i), total);
      total = hn::MulAdd(hn::BitCast(kTag, pairs & hn::Set(kIndexTag, kHighHalf)),
                         load(query + word_count + i), total);
    }
    return total;
  };
  size_t index = 0;
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // Four rows share the shuffles that sum their lanes.
  const auto fold = [](Floats a, Floats b) HWY_ATTR {
    return hn::InterleaveLower(kTag, a, b) + hn::InterleaveUpper(kTag, a, b);
  };
  for (constexpr hn::Half<Narrow> kHalf; index + 4 <= rows.size(); index += 4) {
    const Floats sums = fold(fold(compute_lane_sums(index), compute_lane_sums(index + 2)),
                             fold(compute_lane_sums(index + 1), compute_lane_sums(index + 3)));
    std::array<float, 4> products;
    hn::StoreU(hn::LowerHalf(sums) + hn::UpperHalf(kHalf, sums), kHalf, products.data());
    for (size_t i = 0; i < products.size(); ++i) consume(index + i, products[i]);
  }
#endif
  for (; index < rows.size(); ++index) consume(index, reduce_sum(compute_lane_sums(index)));
}

/// A compile-time size for the default dimensions lets the query stay in registers.
HWY_INLINE void for_each_dot(const PackedMatrix& vectors, std::span<const std::uint32_t> rows,
                             const float* HWY_RESTRICT query, auto consume) {
  constexpr std::integral_constant<size_t, kDefaultDimensions / 2> kDefaultWordCount;
  if (vectors.cols == kDefaultWordCount)
    return for_each_dot(vectors, kDefaultWordCount, rows, query, consume);
  for_each_dot(vectors, vectors.cols, rows, query, consume);
}

}  // namespace

void affine(const ConstMatrix& x, const float* weights, const float* bias, bool relu, const Matrix& y) {
  multiply({x.data, x.stride, 1, {weights, x.cols, y.cols}, bias, 0, relu, y});
}

void add_outer_products(const ConstMatrix& x, const ConstMatrix& y, float* sum) {
  // Blocks of rows keep wide operands in the L1 cache.
  const size_t block_size = y.cols % 64 == 0 ? 64 : std::max<size_t>(y.rows, 1);
  for (size_t first = 0; first < y.rows; first += block_size) {
    multiply({x.data + first * x.stride,
              1,
              x.stride,
              y.slice(first, std::min(block_size, y.rows - first)),
              sum,
              y.cols,
              false,
              {sum, x.cols, y.cols}});
  }
}

void add_rows(const ConstMatrix& y, float* sum) {
  const float one = 1;
  multiply({&one, 0, 0, y, sum, 0, false, {sum, 1, y.cols}});
}

void add_scaled(std::span<const float> values, float scale, float* sum) {
  for (size_t i = 0; i < values.size(); i += kLanes) {
    store(hn::MulAdd(broadcast(scale), load(&values[i]), load(sum + i)), sum + i);
  }
}

void sum_sparse_rows(std::span<const SparseEntry> entries, bool unweighted, const ConstMatrix& dense,
                     float* sum) {
  constexpr size_t kPrefetchDistance = 8;
  constexpr size_t kFloatsPerCacheLine = 64 / sizeof(float);
  const auto prefetch_row = [&](size_t index) HWY_ATTR {
    for (size_t i = 0; i < dense.cols && index < entries.size(); i += kFloatsPerCacheLine)
      hwy::Prefetch(&dense.row(entries[index].index)[i]);
  };
  for (size_t index = 0; index < kPrefetchDistance; ++index) prefetch_row(index);
  std::fill_n(sum, dense.cols, 0.0F);
  for (size_t index = 0; index < entries.size(); ++index) {
    prefetch_row(index + kPrefetchDistance);
    add_scaled(dense.row(entries[index].index), unweighted ? 1 : entries[index].reward, sum);
  }
}

float dot(std::span<const float> left, const float* right) {
  Floats total = broadcast(0);
  for (size_t i = 0; i < left.size(); i += kLanes) total = hn::MulAdd(load(&left[i]), load(right + i), total);
  return reduce_sum(total);
}

void dot_packed(const PackedMatrix& vectors, std::span<const std::uint32_t> rows,
                const float* HWY_RESTRICT query, float* HWY_RESTRICT out, size_t out_stride) {
  for_each_dot(vectors, rows, query, [&](size_t index, float product) { out[index * out_stride] = product; });
}

void dot_packed_masked(const PackedMatrix& vectors, std::uint64_t mask, const float* HWY_RESTRICT query,
                       const float* offsets, float offset_weight, float* HWY_RESTRICT out) {
  std::array<std::uint32_t, 64> rows;
  size_t count = 0;
  for (; mask != 0; mask &= mask - 1) rows[count++] = std::countr_zero(mask);
  // Repeating a row costs less than finishing one at a time.
  for (; count % 4 != 0; ++count) rows[count] = rows[0];
  for_each_dot(vectors, {rows.data(), count}, query, [&](size_t index, float product) {
    out[rows[index]] = product + offset_weight * offsets[rows[index]];
  });
}

void score_rows(const ConstMatrix& x, const float* parameters, float* scores) {
  constexpr size_t kRows = 3;
  constexpr size_t kVectors = kScorerHiddenSize / kLanes;
  if (x.rows == 0) return;
  const float* const output_layer = parameters + (x.cols + 1) * kScorerHiddenSize;
  std::array<float, kScorerHiddenSize> bias;
  std::array<float, kScorerHiddenSize> output_weights;
  for (size_t unit = 0; unit < kScorerHiddenSize; ++unit) {
    bias[unit] = parameters[x.cols * kScorerHiddenSize + unit];
    output_weights[unit] = output_layer[unit * kPad];
  }
  std::array<std::uint32_t, kMaxScorerInputSize> columns;
  size_t column_count = 0;
  for (size_t first = 0; first < x.cols; first += kLanes) {
    auto differences = hn::Zero(kIndexTag);
    for (size_t row = 1; row < x.rows; ++row)
      differences |= hn::BitCast(kIndexTag, hn::Xor(load(&x.row(row)[first]), load(x.data + first)));
    std::array<std::uint32_t, kLanes> varies;
    hn::StoreU(differences, kIndexTag, varies.data());
    for (size_t col = first; col < first + kLanes; ++col) {
      if (varies[col - first] != 0) {
        columns[column_count++] = col;
      } else {
        add_scaled({parameters + col * kScorerHiddenSize, kScorerHiddenSize}, x.data[col], bias.data());
      }
    }
  }

  for (size_t first = 0; first < x.rows; first += kRows) {
    // The last tile repeats a row.
    const auto get_row = [&](size_t row) { return std::min(first + row, x.rows - 1); };
    const std::array inputs{x.row(get_row(0)).data(), x.row(get_row(1)).data(), x.row(get_row(2)).data()};
    Floats sums[kRows * kVectors];
#pragma GCC unroll 24
    for (size_t cell = 0; cell < kRows * kVectors; ++cell) sums[cell] = load(&bias[cell / kRows * kLanes]);
    for (const size_t col : std::span(columns.data(), column_count)) {
#pragma GCC unroll 24
      for (size_t cell = 0; cell < kRows * kVectors; ++cell) {
        sums[cell] =
            hn::MulAdd(broadcast(inputs[cell % kRows][col]),
                       load(parameters + col * kScorerHiddenSize + cell / kRows * kLanes), sums[cell]);
      }
    }
#pragma GCC unroll 3
    for (size_t row = 0; row < kRows; ++row) {
      Floats total = broadcast(0);
#pragma GCC unroll 8
      for (size_t vector = 0; vector < kVectors; ++vector) {
        total = hn::MulAdd(hn::Max(sums[vector * kRows + row], broadcast(0)),
                           load(&output_weights[vector * kLanes]), total);
      }
      scores[get_row(row)] = reduce_sum(total) + output_layer[kScorerHiddenSize * kPad];
    }
  }
}

}  // namespace tpgr::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpgr::kernels {

TPGR_EXPORT_KERNEL(void, affine,
                   (const ConstMatrix& x, const float* weights, const float* bias, bool relu,
                    const Matrix& y),
                   x, weights, bias, relu, y)
TPGR_EXPORT_KERNEL(void, add_outer_products, (const ConstMatrix& x, const ConstMatrix& y, float* sum), x, y,
                   sum)
TPGR_EXPORT_KERNEL(void, add_rows, (const ConstMatrix& y, float* sum), y, sum)
TPGR_EXPORT_KERNEL(void, add_scaled, (std::span<const float> values, float scale, float* sum), values, scale,
                   sum)
TPGR_EXPORT_KERNEL(void, sum_sparse_rows,
                   (std::span<const SparseEntry> entries, bool unweighted, const ConstMatrix& dense,
                    float* sum),
                   entries, unweighted, dense, sum)
TPGR_EXPORT_KERNEL(float, dot, (std::span<const float> left, const float* right), left, right)
TPGR_EXPORT_KERNEL(void, dot_packed,
                   (const PackedMatrix& vectors, std::span<const std::uint32_t> rows, const float* query,
                    float* out, size_t out_stride),
                   vectors, rows, query, out, out_stride)
TPGR_EXPORT_KERNEL(void, dot_packed_masked,
                   (const PackedMatrix& vectors, std::uint64_t mask, const float* query, const float* offsets,
                    float offset_weight, float* out),
                   vectors, mask, query, offsets, offset_weight, out)
TPGR_EXPORT_KERNEL(void, score_rows, (const ConstMatrix& x, const float* parameters, float* scores), x,
                   parameters, scores)

}  // namespace tpgr::kernels
#endif
