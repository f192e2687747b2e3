#pragma once

#include <vector>

#include "base/random.h"
#include "dataset/csr_matrix.h"

namespace tpgr {

/// Disjoint sets of users, each in random order.
struct UserSplit {
  std::vector<UserId> training;
  std::vector<UserId> validation;  ///< For early stopping. Empty if there are too few users.
  std::vector<UserId> test;        ///< For the training report. Empty if there are too few users.
  std::vector<UserId> holdout;     ///< Never used for training.

  std::vector<UserId> get_non_holdout_users() const {
    std::vector<UserId> users = training;
    users.append_range(validation);
    users.append_range(test);
    return users;
  }
};

/// Omits users without interactions. If `holdout_fraction` is positive, the holdout replaces the test users.
UserSplit split_users(const CsrMatrix& interactions, double holdout_fraction, Random random);

}  // namespace tpgr
