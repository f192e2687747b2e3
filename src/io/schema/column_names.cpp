#include "io/schema/column_names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <vector>

#include "dataset/cells.h"

namespace tpgr {
namespace {

// Each list has a space on both sides of every entry.
constexpr std::string_view kItemCodes = " asin isbn sku stockcode iid ";
constexpr std::string_view kItemSequences = " history sequence basket ";
constexpr std::string_view kRatings =
    " rating ratings rate score stars star overall bookrating userrating starrating grade ";
constexpr std::string_view kRatingWords =
    " rating ratings score scores stars vote nota bewertung puntuacion calificacion valoracion voto ocena "
    "puan 评分 評価 평점 оценка ";
/// With one of these words, a rating or a count is an aggregate of the item or the order.
constexpr std::string_view kSummaryWords =
    " average avg mean imdb global helpful discount refunded tax shipping ";
constexpr std::string_view kCounts =
    " count counts plays playcount listens listencount quantity qty weight views clicks purchases visits "
    "frequency playtime ";
constexpr std::string_view kCountWords =
    " qty quantity quantities plays listens views clicks purchases visits orders playtime watchtime dwell "
    "dwelltime hours minutes units freq frequency duration amount spend spent scrobbles pageviews percent "
    "seconds mins confidence strength completion progress quantityordered cantidad quantidade menge anzahl ";
/// An action word together with a measure word names a count, as in `num_clicks` or `watch_time`.
constexpr std::string_view kActions =
    " purchase buy view click play listen visit order watch read stream download interaction event checkin "
    "sessions bought purchased viewed clicked played visited watched ";
constexpr std::string_view kMeasures = " count counts cnt num n times time seconds ms ratio episodes ";
constexpr std::string_view kMetadata =
    " price unitprice cost year month day age position rank index row propensity propensityscore ordernumber "
    "orderdow orderhourofday dayssincepriororder addtocartorder reordered ";
constexpr std::string_view kNonFeedbackWords =
    " id code key index idx number zip price priceeach precio preis prix cost total subtotal year month day "
    "hour week weekday age rank position pos page step seq order offset timeframe timestamp lat latitude lon "
    "lng longitude category type gender sex status device mobile platform browser channel source store slot "
    "dow region country ";

struct RoleNames {
  Role role;
  NameMatch match;
  std::string_view names;
  std::string_view id_nouns;  ///< These also match with an id suffix, as in `userid` and `productcode`.
};

/// Each role's entries are in descending order of `match`.
constexpr auto kRoleNames = std::to_array<RoleNames>({
    {Role::kUser, NameMatch::kExact, " uid ",
     " user customer reviewer visitor member client account listener reader shopper buyer player profile "},
    {Role::kUser, NameMatch::kLikely, " userpseudoid steamid fullvisitorid anonymousid custid "},
    {Role::kUser, NameMatch::kPossible, "", " session username reviewername customername person email "},
    {Role::kUser, NameMatch::kWeak, " usersession tid ",
     " basket order transaction invoice receipt cart bill playlist "},
    {Role::kItem, NameMatch::kExact, kItemCodes,
     " item movie product artist book track song article video game anime business recipe joke film content "
     "listing "},
    {Role::kItem, NameMatch::kLikely,
     " parentasin appid isbn10 isbn13 skuid prodid gmapid placeid venueid beerid newsid courseid aid "},
    {Role::kItem, NameMatch::kPossible, " title itemname productname artistname "},
    {Role::kItem, NameMatch::kWeak,
     " movietitle booktitle gametitle gamename trackname appname itemdescription "},
    {Role::kValue, NameMatch::kExact, kRatings},
    {Role::kValue, NameMatch::kExact, kCounts},
    {Role::kValue, NameMatch::kExact, " click clicked like liked label purchased "},
    {Role::kValue, NameMatch::kPossible, " value reward feedback preference "},
    {Role::kValue, NameMatch::kWeak,
     " recommend recommended isrecommended votedup isclick bought watched isread "},
    {Role::kTime, NameMatch::kExact,
     " timestamp time datetime ts unixtime unixreviewtime eventtime invoicedate createdat ratedat "},
    {Role::kTime, NameMatch::kLikely, " eventtimestamp timestampcreated timestampms unixtimestamp "},
    {Role::kTime, NameMatch::kPossible, " date orderdate reviewdate "},
    {Role::kTime, NameMatch::kWeak, " eventdate transactiondate purchasedate tdat "},
    {Role::kEvent, NameMatch::kExact,
     " event eventtype eventname action actiontype behavior behaviortype behaviour behaviourtype "
     "interactiontype activitytype feedbacktype actioncode eventcode "},
    {Role::kTitle, NameMatch::kExact, " title name "},
    {Role::kTitle, NameMatch::kPossible, " itemname productname movietitle booktitle "},
    {Role::kTitle, NameMatch::kWeak, " prodname producttitle itemtitle originaltitle primarytitle "},
    {Role::kSession, NameMatch::kExact, " session sessionid usersession visitid anonymousid userpseudoid "},
});

bool contains_word(std::string_view list, const std::string& word) {
  return list.contains(' ' + word + ' ');
}

/// Returns the words of a name in lower case: `num`, `clicks` for `num_clicks` or `NumClicks`.
std::vector<std::string> split_words(std::string_view name) {
  std::vector<std::string> words(1);
  for (char previous = 0; const char byte : name.substr(0, name.find(':'))) {
    const bool is_letter = std::isalpha(static_cast<unsigned char>(byte)) != 0 || (byte & 0x80) != 0;
    const bool starts_word = byte >= 'A' && byte <= 'Z' && previous >= 'a' && previous <= 'z';
    if ((!is_letter || starts_word) && !words.back().empty()) words.emplace_back();
    if (is_letter) words.back() += to_lower({&byte, 1});
    previous = byte;
  }
  if (words.size() > 1 && words.back().empty()) words.pop_back();
  return words;
}

bool has_word_in(std::string_view list, std::string_view name) {
  return std::ranges::any_of(split_words(name),
                             [&](const std::string& word) { return contains_word(list, word); });
}

/// Returns `itemid` for `itemids` or `itemidlist`, and an empty string for a singular.
std::string get_singular(const std::string& word) {
  for (const std::string_view suffix : {"list", "sequence", "seq", "s"}) {
    if (word.ends_with(suffix)) return word.substr(0, word.size() - suffix.size());
  }
  return "";
}

NameMatch match_word(const std::string& word, Role role) {
  const std::string noun = get_id_noun(word);
  for (const auto& [listed_role, match, names, id_nouns] : kRoleNames) {
    if (listed_role == role &&
        (contains_word(names, word) || contains_word(id_nouns, word) || contains_word(id_nouns, noun)))
      return match;
  }
  return NameMatch::kNoMatch;
}

/// Returns the normalized last component of a path such as `items.item_id` or `review/score`.
std::string get_last_component(std::string_view name) {
  return normalize_name(name.substr(name.find_last_of("./") + 1));
}

/// Matches unlisted names of several words, such as `Lineitem sku`, `item_ids` or `My Rating`.
NameMatch match_compound_name(std::string_view name, Role role) {
  const std::string last = get_last_component(name);
  if (role == Role::kValue && is_rating_name(name)) return NameMatch::kLikely;
  if (role == Role::kValue && is_count_name(name)) return NameMatch::kWeak;
  if (role == Role::kTitle || role == Role::kSession) return NameMatch::kNoMatch;
  if (role != Role::kUser && role != Role::kItem) return std::min(match_word(last, role), NameMatch::kWeak);
  // Require an id suffix, since `shop/book` may be a data cell of the first row.
  if (last.ends_with("id") && match_word(last, role) >= NameMatch::kLikely) return NameMatch::kLikely;
  const std::vector<std::string> words = split_words(name);
  const bool ends_with_id = words.size() > 2 && words.back() == "id" &&
                            match_word(words[words.size() - 2], role) == NameMatch::kExact;
  const bool is_nested_key =
      !name.contains('/') && !name.contains(' ') && match_word(last, role) != NameMatch::kNoMatch;
  const bool is_item = role == Role::kItem && !has_digit(name) &&
                       (contains_word(kItemCodes, words.back()) || is_item_sequence_name(name));
  return ends_with_id || is_nested_key || is_item ? NameMatch::kWeak : NameMatch::kNoMatch;
}

}  // namespace

std::string normalize_name(std::string_view name) {
  std::string word = to_lower(name.substr(0, name.find_first_of(":(")));
  std::erase_if(word, [](unsigned char byte) { return byte < 0x80 && std::isalnum(byte) == 0; });
  return word;
}

NameMatch match_name(std::string_view name, Role role) {
  const NameMatch match = match_word(normalize_name(name), role);
  return match != NameMatch::kNoMatch ? match : match_compound_name(name, role);
}

int get_name_strength(std::string_view name, Role role) {
  const NameMatch match = match_name(name, role);
  return match == NameMatch::kExact ? 2 : int{match != NameMatch::kNoMatch};
}

bool outranks_title(std::string_view name) {
  return normalize_name(name) == "parentasin";
}

bool is_rating_name(std::string_view name) {
  return contains_word(kRatings, normalize_name(name)) || contains_word(kRatings, get_last_component(name)) ||
         (has_word_in(kRatingWords, name) && !has_word_in(kSummaryWords, name) &&
          !has_word_in(kMeasures, name) && !has_word_in(kNonFeedbackWords, name));
}

bool is_count_name(std::string_view name) {
  if (contains_word(kCounts, normalize_name(name)) || contains_word(kCounts, get_last_component(name)) ||
      normalize_name(name) == "cnt")
    return true;
  return (has_word_in(kCountWords, name) || (has_word_in(kActions, name) && has_word_in(kMeasures, name))) &&
         !has_word_in(kSummaryWords, name) && get_id_noun(name).empty();
}

bool is_metadata_name(std::string_view name) {
  const std::string word = normalize_name(name);
  // pandas names a re-imported index column `Unnamed: 0`.
  return name.empty() || word == "unnamed" || word.ends_with("id") || word.ends_with("no") ||
         contains_word(kMetadata, word);
}

bool is_non_feedback_name(std::string_view name) {
  return is_metadata_name(name) || has_word_in(kNonFeedbackWords, name) || has_word_in(kSummaryWords, name) ||
         match_name(name, Role::kEvent) == NameMatch::kExact;
}

bool is_item_sequence_name(std::string_view name) {
  return match_word(get_singular(get_last_component(name)), Role::kItem) == NameMatch::kExact ||
         contains_word(kItemSequences, get_last_component(name));
}

bool is_item_list_name(std::string_view name) {
  return normalize_name(name) == "id" || match_name(name, Role::kItem) >= NameMatch::kLikely;
}

std::string get_id_noun(std::string_view name) {
  const std::string word = normalize_name(name);
  for (const std::string_view suffix : {"id", "idx", "no", "code", "key", "number"}) {
    if (word.ends_with(suffix)) return word.substr(0, word.size() - suffix.size());
  }
  return "";
}

std::string_view strip_type_suffix(std::string_view name) {
  for (const std::string_view type : {":token", ":token_seq", ":float", ":float_seq"}) {
    if (name.ends_with(type)) return name.substr(0, name.size() - type.size());
  }
  return name;
}

bool is_sequence_name(std::string_view name) {
  return strip_type_suffix(name) != name && name.ends_with("_seq");
}

}  // namespace tpgr
