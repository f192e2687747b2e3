#include "evaluation/user_split.h"

#include <cmath>

#include "evaluation/test_users.h"
#include "tpgr/error.h"
#include "tpgr/option.h"

namespace tpgr {
namespace {

constexpr size_t kUsersPerValidationUser = 10;
/// More users would barely narrow the confidence intervals, and would slow every validation.
constexpr size_t kMaxValidationUsers = 4000;

std::vector<UserId> pop_users(std::vector<UserId>& users, size_t count) {
  std::vector<UserId> popped(users.end() - count, users.end());
  users.resize(users.size() - count);
  return popped;
}

}  // namespace

UserSplit split_users(const CsrMatrix& interactions, double holdout_fraction, Random random) {
  UserSplit split;
  if (interactions.row_count() == 0) return split;
  std::vector<UserId>& users = split.training = find_active_users(interactions);
  if (users.empty()) throw InputError("the data has no feedback to train on; check its value column");
  random.shuffle(users);

  const auto holdout = static_cast<size_t>(std::ceil(holdout_fraction * users.size()));
  if (holdout >= users.size())
    throw InputError(format_option("holdout") + " leaves no training users; lower it");
  split.holdout = pop_users(users, holdout);
  const size_t validation_count = std::min(users.size() / kUsersPerValidationUser, kMaxValidationUsers);
  split.validation = pop_users(users, validation_count);
  if (holdout == 0) split.test = pop_users(users, validation_count);
  return split;
}

}  // namespace tpgr
