#include "dataset/unicode.h"

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <clocale>
#include <cwctype>
#include <iterator>

#include "dataset/cells.h"

namespace tpgr {
namespace {

using Utf8 = boost::locale::utf::utf_traits<char>;
using CodePoint = boost::locale::utf::code_point;

locale_t get_unicode_locale() {
  // glibc has this locale built in since 2.35.
  static auto* const locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  return locale;
}

/// Converting to upper case first maps both lower-case forms of sigma to one.
CodePoint fold_character(CodePoint character) {
  if (character < 0x80) return character >= 'A' && character <= 'Z' ? character + ('a' - 'A') : character;
  return towlower_l(towupper_l(character, get_unicode_locale()), get_unicode_locale());
}

/// Thai and Lao; Tibetan and Myanmar; Khmer; kana and Han; half-width kana; the Han extensions.
bool is_unspaced(CodePoint character) {
  constexpr std::pair<CodePoint, CodePoint> kRanges[] = {{0x0e00, 0x109f}, {0x1780, 0x17ff},
                                                         {0x3040, 0x9fff}, {0xf900, 0xfaff},
                                                         {0xff66, 0xff9f}, {0x20000, 0x3ffff}};
  return character >= kRanges[0].first && std::ranges::any_of(kRanges, [&](auto range) {
           return character >= range.first && character <= range.second;
         });
}

}  // namespace

std::string fold_case(std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return to_lower(text);
  std::string folded;
  for (auto position = text.begin(); position != text.end();) {
    const auto start = position;
    const CodePoint character = Utf8::decode(position, text.end());
    if (boost::locale::utf::is_valid_codepoint(character)) {
      Utf8::encode(fold_character(character), std::back_inserter(folded));
    } else {
      folded.append(start, position);
    }
  }
  return folded;
}

bool has_unspaced_script(std::string_view text) {
  for (auto position = text.begin(); position != text.end();) {
    if (is_unspaced(Utf8::decode(position, text.end()))) return true;
  }
  return false;
}

void visit_words(std::string_view text, size_t max_count,
                 const std::function<void(std::string_view)>& visit) {
  std::string word;
  size_t unspaced_count =
      0;  // The length of the current run of such letters. `word` then holds its last one.
  size_t count = 0;
  const auto finish_word = [&] {
    if (!word.empty() && unspaced_count <= 1 && count++ < max_count) visit(word);
    word.clear();
    unspaced_count = 0;
  };
  for (auto position = text.begin(); position != text.end() && count < max_count;) {
    const CodePoint character = Utf8::decode(position, text.end());
    const bool is_letter =
        boost::locale::utf::is_valid_codepoint(character) && iswalnum_l(character, get_unicode_locale()) != 0;
    if (!is_letter || is_unspaced(character) != (unspaced_count > 0)) finish_word();
    if (!is_letter) continue;
    const size_t previous_size = word.size();
    Utf8::encode(fold_character(character), std::back_inserter(word));
    if (!is_unspaced(character) || ++unspaced_count == 1) continue;
    visit(word);
    ++count;
    word.erase(0, previous_size);
  }
  finish_word();
}

}  // namespace tpgr
