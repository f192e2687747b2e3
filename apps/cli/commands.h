#pragma once

#include <string>

#include "../server/http/options.h"
#include "tpgr/tpgr.h"

namespace tpgr::cli {

struct TreeOptions {
  std::int64_t levels = 0;
  bool csv = false;

  static void for_each_option(auto& self, auto&& visit) {
    visit(Option{"levels", "Number of levels to show; 0: as many as fit in 150 lines, or all in JSON", 0},
          self.levels);
    visit(Option{"csv", "Export the whole tree in the format of `train --tree`"}, self.csv);
  }
};

/// The parsed command line. Each command reads only the fields that main.cpp binds for it.
struct Arguments {
  std::vector<std::string> data;
  std::string state;
  std::string model;
  std::string output;
  std::string items;
  std::string config;
  std::string incumbent;
  bool json = false;
  bool force_report = false;
  ReadOptions read_options;
  TrainOptions train_options;
  EvalOptions eval_options;
  LogEvalOptions log_eval_options;
  RecommendOptions recommend_options;
  UpdateOptions update_options;
  CompareOptions compare_options;
  TreeOptions tree_options;
  server::ServeOptions serve_options;
  LogOptions log_options;
};

/// Throws InputError if `output` is one of `inputs`. `output_kind` and `flag` are for the message.
void check_output_is_not_input(std::initializer_list<Source> inputs, const std::string& output,
                               std::string_view output_kind, std::string_view flag);

void run_compare(const Arguments& arguments);
void run_demo(const Arguments& arguments);
void run_eval(const Arguments& arguments);
void run_inspect(const Arguments& arguments);
void run_log(const Arguments& arguments);
void run_play(const Arguments& arguments);
void run_recommend(const Arguments& arguments);
void run_serve(const Arguments& arguments);
void run_train(const Arguments& arguments);
void run_tree(const Arguments& arguments);
void run_update(const Arguments& arguments);

}  // namespace tpgr::cli
