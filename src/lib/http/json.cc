#include "lib/http/json.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

namespace shim::http {
namespace {

using Visitor = std::function<void(const Json&)>;

// The library's own builder has no depth limit, and its filter takes quadratic time on long lists.
class Builder : public Json::json_sax_t {
 public:
  Builder(std::string_view text, std::string list_key, const Visitor* visit)
      : text_(text), list_key_(std::move(list_key)), visit_(visit) {}

  absl::StatusOr<Json> Build() {
    if (Json::sax_parse(text_, this)) return std::move(root_);
    return absl::DataLossError(error_);
  }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(number_integer_t value) override { return Add(value); }
  bool number_unsigned(number_unsigned_t value) override { return Add(value); }
  bool number_float(number_float_t value, const string_t&) override { return Add(value); }
  bool string(string_t& value) override { return Add(value); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return Open(Json::object()); }
  bool start_array(size_t) override { return Open(Json::array()); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(string_t& name) override {
    open_.back().key = name;
    return true;
  }
  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    const std::string_view before = text_.substr(0, position == 0 ? 0 : position - 1);
    error_ = absl::StrCat(position > text_.size() ? "JSON ends too soon" : "not valid JSON",
                          " on line ", 1 + std::count(before.begin(), before.end(), '\n'));
    return false;
  }

 private:
  struct Level {
    Json value;
    std::string key;  // Of the member that is being read.
  };

  bool InVisitedList() const {
    if (visit_ == nullptr) return false;
    return list_key_.empty() ? open_.size() == 1 : open_.size() == 2 && open_[0].key == list_key_;
  }

  bool Add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back().value.is_object()) {
      open_.back().value[open_.back().key] = std::move(value);
    } else if (InVisitedList()) {
      (*visit_)(value);
    } else {
      open_.back().value.push_back(std::move(value));
    }
    return true;
  }

  bool Open(Json container) {
    open_.push_back({std::move(container)});
    if (open_.size() <= kMaxJsonDepth) return true;
    error_ = absl::StrCat("JSON is nested more than ", kMaxJsonDepth, " deep");
    return false;
  }

  bool Close() {
    Json done = std::move(open_.back().value);
    open_.pop_back();
    return Add(std::move(done));
  }

  std::string_view text_;
  std::string list_key_;
  const Visitor* visit_;
  std::vector<Level> open_;
  Json root_;
  std::string error_;
};

}  // namespace

absl::StatusOr<Json> ParseJson(std::string_view text) { return Builder(text, "", nullptr).Build(); }

absl::StatusOr<Json> VisitList(std::string_view text, const std::string& key,
                               const Visitor& visit) {
  absl::StatusOr<Json> rest = Builder(text, key, &visit).Build();
  if (!rest.ok()) return rest;
  if (key.empty() || rest->contains(key)) {
    const Json& list = key.empty() ? *rest : At(*rest, {key});
    if (list.is_array() || list.is_null()) return rest;
  }
  return absl::DataLossError(key.empty() ? "JSON is not a list" : "JSON has no list " + key);
}

std::string Dump(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

const Json& At(const Json& value, Keys keys) {
  static const Json kNull;
  const Json* at = &value;
  for (const std::string_view key : keys) {
    const auto found = at->find(key);
    if (found == at->end()) return kNull;
    at = &*found;
  }
  return *at;
}

std::string Text(const Json& value, Keys keys) {
  const Json& at = At(value, keys);
  return at.is_string() ? at.get<std::string>() : "";
}

int64_t Number(const Json& value, Keys keys) {
  const Json& at = At(value, keys);
  return at.is_number_integer() ? at.get<int64_t>() : 0;
}

bool Flag(const Json& value, Keys keys) { return At(value, keys) == true; }

const Json::array_t& Items(const Json& value, Keys keys) {
  static const Json::array_t kNone;
  const Json& at = At(value, keys);
  return at.is_array() ? at.get_ref<const Json::array_t&>() : kNone;
}

const Json::object_t& Members(const Json& value, Keys keys) {
  static const Json::object_t kNone;
  const Json& at = At(value, keys);
  return at.is_object() ? at.get_ref<const Json::object_t&>() : kNone;
}

std::vector<std::string> Texts(const Json& value, Keys keys) {
  std::vector<std::string> texts;
  for (const Json& item : Items(value, keys)) texts.push_back(Text(item));
  return texts;
}

}  // namespace shim::http
