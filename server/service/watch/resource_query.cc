#include "server/service/watch/resource_query.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/crypto.h"
#include "base/status_macros.h"
#include "manifest/field_error.h"
#include "manifest/names.h"
#include "server/service/errors.h"
#include "server/service/watch/label_selector.h"

namespace mutant::service {
namespace {

constexpr int kDefaultPageSize = 100;
constexpr int kMaxPageSize = 1000;
// Well within the 4 MiB that gRPC clients accept by default.
constexpr size_t kMaxPageBytes = size_t{1} << 20;
constexpr size_t kWatchBatchBytes = size_t{64} << 10;

size_t GetResourceBytes(const storage::Resource& resource) {
  return resource.latest.body.size() + resource.sync_report.status.size();
}

absl::StatusOr<LabelSelector> ParseQuery(const ResourceQuery& query) {
  if (!query.filter.ns.empty())
    RETURN_IF_ERROR(CheckDnsLabel("namespace", query.filter.ns));
  if (!query.filter.name.empty())
    RETURN_IF_ERROR(CheckDnsSubdomain("name", query.filter.name));
  return LabelSelector::Parse(query.label_selector);
}

bool MatchesSelector(const LabelSelector& selector,
                     const storage::Resource& resource) {
  return selector.empty() ||
         selector.Matches(
             GetStringMapAt(ParseJsonOrNull(resource.latest.body), {"labels"}));
}

// The two values in a page token (namespace, name) or resume token (epoch,
// sequence). A checksum binds the token to the query that issued it.
using TokenPayload = std::pair<std::string, std::string>;

std::string EncodeToken(const ResourceQuery& query,
                        const TokenPayload& payload) {
  const std::string checksum =
      ComputeShortDigest({absl::StrCat(query.filter), query.label_selector,
                          payload.first, payload.second});
  return absl::WebSafeBase64Escape(absl::StrJoin(
      {payload.first, payload.second, checksum.substr(0, 8)}, " "));
}

absl::StatusOr<TokenPayload> DecodeToken(const ResourceQuery& query,
                                         std::string_view token,
                                         std::string_view field) {
  std::string text;
  absl::WebSafeBase64Unescape(token, &text);
  TokenPayload payload = absl::StrSplit(text, ' ');
  if (EncodeToken(query, payload) != token)
    return MakeInvalidCursorTokenError(field);
  return payload;
}

class Watcher {
 public:
  Watcher(const ServiceContext& context, const ResourceQuery& query,
          LabelSelector selector,
          absl::FunctionRef<absl::Status(WatchEvent)> send)
      : context_(context),
        query_(query),
        selector_(std::move(selector)),
        send_(send) {}

  absl::Status ResumeFrom(std::string_view token) {
    ASSIGN_OR_RETURN(const TokenPayload payload,
                     DecodeToken(query_, token, "resume_token"));
    cursor_.epoch = payload.first;
    if (!absl::SimpleAtoi(payload.second, &cursor_.sequence))
      return MakeInvalidCursorTokenError("resume_token");
    initial_sequence_ = 0;
    return absl::OkStatus();
  }

  // Sends all changes from `cursor_` to the head of the change sequence.
  absl::Status SendPendingChanges() {
    for (bool has_more = true; has_more;) {
      std::vector<storage::Resource> batch;
      storage::ChangeLogPosition head;
      bool cursor_expired = false;
      RETURN_IF_ERROR(
          context_.store.Read([&](const storage::Snapshot& snapshot) {
            head = snapshot.GetHeadPosition();
            cursor_expired = initial_sequence_.has_value() &&
                             cursor_.sequence >= *initial_sequence_ &&
                             !snapshot.CanResume(cursor_);
            if (cursor_expired) cursor_ = {};
            size_t bytes = 0;
            snapshot.ScanChanges(query_.filter, cursor_.sequence,
                                 [&](storage::Resource resource) {
                                   bytes += GetResourceBytes(
                                       batch.emplace_back(std::move(resource)));
                                   return bytes < kWatchBatchBytes;
                                 });
            has_more = bytes >= kWatchBatchBytes;
          }));
      cursor_.epoch = head.epoch;
      if (cursor_expired || !initial_sequence_.has_value())
        initial_sequence_ = head.sequence;
      if (cursor_expired) RETURN_IF_ERROR(Send(WatchEvent::kReset));
      for (storage::Resource& resource : batch)
        RETURN_IF_ERROR(SendChange(std::move(resource)));
      if (!has_more) cursor_ = head;
    }
    return absl::OkStatus();
  }

  absl::Status Send(WatchEvent::Type type,
                    std::optional<ResourceView> view = std::nullopt) {
    return send_(
        {type, std::move(view),
         EncodeToken(query_, {cursor_.epoch, absl::StrCat(cursor_.sequence)})});
  }

 private:
  absl::Status SendChange(storage::Resource resource) {
    cursor_.sequence = resource.sequence;
    const bool present =
        !resource.deleted && MatchesSelector(selector_, resource);
    if (!present && resource.sequence <= *initial_sequence_)
      return absl::OkStatus();
    return Send(present ? WatchEvent::kPut : WatchEvent::kDelete,
                BuildResourceView(context_, std::move(resource)));
  }

  const ServiceContext& context_;
  const ResourceQuery& query_;
  const LabelSelector selector_;
  const absl::FunctionRef<absl::Status(WatchEvent)> send_;
  storage::ChangeLogPosition cursor_;
  // The sequence number at the start of the initial list. Deletions up to it
  // are not sent, because the client never received those resources.
  std::optional<int64_t> initial_sequence_;
};

}  // namespace

absl::StatusOr<ResourcePage> ListResources(const ServiceContext& context,
                                           const ResourceQuery& query,
                                           int page_size,
                                           std::string_view page_token) {
  ASSIGN_OR_RETURN(const LabelSelector selector, ParseQuery(query));
  if (page_size < 0)
    return FieldError("page_size",
                      absl::StrCat("must not be negative, got ", page_size));
  const size_t limit =
      page_size == 0 ? kDefaultPageSize : std::min(page_size, kMaxPageSize);
  Key start_after = {query.filter.kind, query.filter.ns, ""};
  if (!page_token.empty()) {
    ASSIGN_OR_RETURN(std::tie(start_after.ns, start_after.name),
                     DecodeToken(query, page_token, "page_token"));
  }

  std::vector<storage::Resource> resources;
  size_t bytes = 0;
  ResourcePage page;
  RETURN_IF_ERROR(context.store.Read([&](const storage::Snapshot& snapshot) {
    snapshot.Scan(start_after, [&](storage::Resource resource) {
      if (!query.filter.ns.empty() && resource.key.ns != query.filter.ns)
        return false;
      if (!MatchesSelector(selector, resource)) return true;
      bytes += GetResourceBytes(resource);
      if (resources.size() == limit ||
          (bytes > kMaxPageBytes && !resources.empty())) {
        page.next_page_token = EncodeToken(
            query, {resources.back().key.ns, resources.back().key.name});
        return false;
      }
      resources.push_back(std::move(resource));
      return true;
    });
  }));
  for (storage::Resource& resource : resources)
    page.items.push_back(BuildResourceView(context, std::move(resource)));
  return page;
}

absl::Status WatchResources(const ServiceContext& context,
                            const ResourceQuery& query,
                            std::string_view resume_token,
                            const CallContext& call_context,
                            absl::FunctionRef<absl::Status(WatchEvent)> send) {
  ASSIGN_OR_RETURN(LabelSelector selector, ParseQuery(query));
  Watcher watcher(context, query, std::move(selector), send);
  if (!resume_token.empty()) RETURN_IF_ERROR(watcher.ResumeFrom(resume_token));
  ChangeNotifier notifier(context, query.filter);
  RETURN_IF_ERROR(watcher.SendPendingChanges());
  RETURN_IF_ERROR(watcher.Send(WatchEvent::kSynced));
  while (true) {
    RETURN_IF_ERROR(notifier.Wait(call_context));
    RETURN_IF_ERROR(watcher.SendPendingChanges());
  }
}

}  // namespace mutant::service
