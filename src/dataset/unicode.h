// Functions on UTF-8 text that do not depend on the process's locale.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tpgr {

/// Applies simple (one-to-one) Unicode case folding. Invalid bytes are copied unchanged.
std::string fold_case(std::string_view text);

/// Whether `text` has a letter of a script that puts no spaces between words, such as Chinese or Thai.
bool has_unspaced_script(std::string_view text);

/// Calls `visit` with the first `max_count` case-folded words: runs of letters and digits. In a script
/// without spaces, each pair of adjacent letters is a word.
void visit_words(std::string_view text, size_t max_count, const std::function<void(std::string_view)>& visit);

}  // namespace tpgr
