#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "base/testing/commands.h"
#include "google/protobuf/unknown_field_set.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"
#include "manifest/json/proto_conversion.h"
#include "mutant/v1/mutation_service.pb.h"
#include "tests/benchmarks/benchmark_cluster.h"
#include "tests/benchmarks/report.h"
#include "tests/benchmarks/suites.h"

namespace mutant::bench {
namespace {

constexpr int kClientCount = 64;
constexpr int kStoredCount = 1000;
constexpr absl::Duration kLoadDuration = absl::Seconds(2);
constexpr FleetSize kShape = {1, 10};

constexpr char kRateColumn[] = "Calls per second";

// Returns calls per second with kClientCount calls in flight for kLoadDuration.
// mutantd and etcd share this load generator, which does not parse responses.
double MeasureGrpcRate(const std::string& address, const std::string& method,
                       const std::string& token,
                       absl::FunctionRef<std::string(int index)> make_request) {
  struct CallSlot {
    std::optional<grpc::ClientContext> context;
    grpc::ByteBuffer response;
    grpc::Status status;
  };
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  grpc::GenericStub stub(grpc::CreateCustomChannel(
      address, grpc::InsecureChannelCredentials(), arguments));
  grpc::CompletionQueue queue;
  std::vector<CallSlot> slots(kClientCount);
  int started_count = 0;
  const auto start_call = [&](CallSlot& slot) {
    slot.context.emplace();
    if (!token.empty())
      slot.context->AddMetadata("authorization", "Bearer " + token);
    const grpc::Slice bytes(make_request(started_count++));
    const auto call = stub.PrepareUnaryCall(
        &*slot.context, method, grpc::ByteBuffer(&bytes, 1), &queue);
    call->StartCall();
    call->Finish(&slot.response, &slot.status, &slot);
  };
  const double seconds = MeasureSeconds([&] {
    const absl::Time deadline = absl::Now() + kLoadDuration;
    for (CallSlot& slot : slots) start_call(slot);
    for (int finished_count = 0; finished_count < started_count;
         ++finished_count) {
      void* tag = nullptr;
      bool ok = false;
      CHECK(queue.Next(&tag, &ok));
      CallSlot& slot = *static_cast<CallSlot*>(tag);
      CHECK(slot.status.ok()) << method << ": " << slot.status.error_message();
      if (absl::Now() < deadline) start_call(slot);
    }
  });
  return started_count / seconds;
}

double MeasureHttpRate(
    BenchmarkCluster& cluster,
    absl::FunctionRef<http::Request(int index)> make_request) {
  int started_count = 0;
  const double seconds = MeasureSeconds([&] {
    cluster.SendMany(
        kClientCount,
        [&, deadline =
                absl::Now() + kLoadDuration]() -> std::optional<http::Request> {
          if (absl::Now() >= deadline) return std::nullopt;
          return make_request(started_count++);
        });
  });
  return started_count / seconds;
}

std::string MakeMutationName(int index) { return absl::StrCat("app", index); }

void MeasureMutantd(BenchmarkReport& report) {
  Daemon daemon;
  daemon.Start({"--offline"});
  RunCommandOrThrow(daemon.MakeMutantctlCommand(
      {"apply", "-f", "-"},
      MakeMutationsYaml("default", {kStoredCount, kShape.variant_count},
                        kImage)));
  CHECK_EQ(daemon.Stop(), 0);
  report.AddSample("Start, with 1,000 stored", "Seconds",
                   MeasureSeconds([&] { daemon.Start(); }));
  const auto measure_method =
      [&](const std::string& method,
          absl::FunctionRef<std::string(int)> make_request) {
        report.AddSample(
            method, kRateColumn,
            MeasureGrpcRate(daemon.address(),
                            "/mutant.v1.MutationService/" + method,
                            daemon.ReadAdminToken(), make_request));
      };

  measure_method("GetMutation", [](int index) {
    v1::GetMutationRequest request;
    request.set_name(MakeMutationName(index % kStoredCount));
    return request.SerializeAsString();
  });
  measure_method("PutVariant", [](int index) {
    v1::PutVariantRequest request;
    request.set_mutation(MakeMutationName(index % kStoredCount));
    request.mutable_variant()->set_label("t3");
    (*request.mutable_variant()->mutable_env())["SERIAL"] = absl::StrCat(index);
    return request.SerializeAsString();
  });
  v1::CreateMutationRequest base;
  ConvertJsonToMessage(MakeMutation("default", "new", kShape, kImage)["spec"],
                       *base.mutable_mutation()->mutable_spec());
  measure_method("CreateMutation", [serialized_base =
                                        base.SerializeAsString()](int index) {
    v1::CreateMutationRequest request;
    request.mutable_mutation()->set_name(
        MakeMutationName(kStoredCount + index));
    return serialized_base +
           request.SerializeAsString();  // Protobuf merges the two.
  });
}

void MeasureBaselines(BenchmarkCluster& cluster, BenchmarkReport& report) {
  const std::string ns = cluster.CreateNamespace();
  const std::string cr = PrintJson(MakeMutation(ns, "@name@", kShape, kImage));
  report.AddSample(
      "Create a CR", kRateColumn, MeasureHttpRate(cluster, [&](int index) {
        return cluster.MakeRequest(
            "POST", GetMutationsPath(ns),
            absl::StrReplaceAll(cr, {{"@name@", MakeMutationName(index)}}));
      }));
  report.AddSample("Read a CR", kRateColumn,
                   MeasureHttpRate(cluster, [&](int index) {
                     return cluster.MakeRequest(
                         "GET", GetMutationsPath(ns) + "/" +
                                    MakeMutationName(index % kClientCount));
                   }));
  const std::string value(2048, 'x');
  report.AddSample(
      "etcd Put, 2 KB", kRateColumn,
      MeasureGrpcRate(cluster.control_plane().etcd_address(),
                      "/etcdserverpb.KV/Put", "", [&](int index) {
                        google::protobuf::UnknownFieldSet put;
                        put.AddLengthDelimited(
                            1,
                            "/bench/" + MakeMutationName(index % kStoredCount));
                        put.AddLengthDelimited(2, value);
                        std::string bytes;
                        CHECK(put.SerializeToString(&bytes));
                        return bytes;
                      }));
}

}  // namespace

void RunRatesSuite(int rounds) {
  BenchmarkCluster cluster;
  BenchmarkReport report("64 clients");
  for (int round = 0; round < rounds; ++round) {
    MeasureMutantd(report);
    MeasureBaselines(cluster, report);
  }
  const auto check_speedup = [&](const std::string& row,
                                 const std::string& baseline_row,
                                 double target) {
    report.CheckAtLeast(
        absl::StrCat(row, " relative to \"", baseline_row, "\""),
        report.GetMedian(row, kRateColumn) /
            report.GetMedian(baseline_row, kRateColumn),
        target);
  };
  check_speedup("PutVariant", "Create a CR", 10);
  check_speedup("CreateMutation", "Create a CR", 10);
  check_speedup("PutVariant", "etcd Put, 2 KB", 1);
  check_speedup("GetMutation", "Read a CR", 5);
  report.CheckAtMost("seconds to start",
                     report.GetMedian("Start, with 1,000 stored", "Seconds"),
                     0.25);
  report.Print();
}

}  // namespace mutant::bench
