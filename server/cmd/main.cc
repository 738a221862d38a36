#include <iostream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/text.h"
#include "base/version.h"
#include "server/cmd/serve.h"
#include "server/cmd/subcommands.h"

namespace {

void AddServeFlags(CLI::App& app, mutant::ServeFlags& flags) {
  flags.data_directory = mutant::GetDefaultDataDirectory();
  app.add_option("--data-dir", flags.data_directory,
                 "Directory for the store and the admin token")
      ->type_name("DIR")
      ->capture_default_str();
  app.add_option("--listen", flags.listen, "Listen address of the gRPC API")
      ->type_name("HOST:PORT|unix:PATH")
      ->capture_default_str();
  app.add_option("--http-listen", flags.http_listen,
                 "Listen address for health checks, metrics and the REST API. "
                 "Default: 127.0.0.1:9568; \"\" disables it")
      ->type_name("HOST:PORT|unix:PATH")
      ->expected(0, 1)
      ->default_str("");
  CLI::Option* certificate =
      app.add_option("--tls-cert", flags.tls_certificate,
                     "TLS certificate. The TLS files are reloaded on change")
          ->type_name("FILE");
  certificate->needs(
      app.add_option("--tls-key", flags.tls_key, "TLS private key")
          ->type_name("FILE")
          ->needs(certificate));
  app.add_option("--tls-client-ca", flags.tls_client_ca,
                 "Require a client certificate signed by this CA")
      ->type_name("FILE")
      ->needs(certificate);
  app.add_flag("--plaintext", flags.plaintext,
               "Allow a non-loopback address without TLS, as in a service mesh")
      ->excludes(certificate);
  CLI::Option* offline =
      app.add_flag("--offline", flags.offline,
                   "Store resources without connecting to a cluster");
  app.add_option(
         "--kubeconfig", flags.kubeconfig,
         "Default: $KUBECONFIG, ~/.kube/config, then the Pod's ServiceAccount")
      ->type_name("FILE")
      ->excludes(offline);
  app.add_option("--context", flags.context, "The kubeconfig context to use")
      ->type_name("NAME")
      ->excludes(offline);
  app.add_flag("--adopt-cluster", flags.adopt_cluster,
               "Push all resources to this cluster, even if the store was "
               "synced with a different cluster")
      ->excludes(offline);
  app.add_flag("--ha", flags.ha,
               "Run as one of several replicas: write to the cluster before "
               "responding")
      ->excludes(offline);
  app.add_option(
         "--operator-registries", flags.operator_registries,
         "Registries for which KCDs may use this process's Docker credentials")
      ->type_name("HOST,...")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--git-tracking-label", flags.git_tracking_label,
                 "A label that marks a resource as managed by git, such as "
                 "app.kubernetes.io/instance for Argo CD before 3.0")
      ->type_name("KEY");
  app.add_option("--namespaces", flags.namespaces,
                 "Serve only these namespaces")
      ->type_name("A,B")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--only", flags.only_name,
                 "Serve only resources with this name")
      ->type_name("NAME");
  app.add_option("--kinds", flags.kinds, "Serve only these kinds")
      ->type_name("A,B")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->capture_default_str();
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app(
      "Runs many variants of one Kubernetes Deployment, and changes them at "
      "run time.",
      "mutantd");
  app.require_subcommand(0, 1);
  app.set_version_flag("--version",
                       absl::StrCat("mutantd ", mutant::GetVersion()));
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(
      "The admin token is $MUTANT_API_TOKEN, or is generated into "
      "DIR/admin.token.\n\nExample:\n  mutantd --namespaces shop,staging");
  mutant::ServeFlags flags;
  AddServeFlags(app, flags);

  CLI::App* crds =
      app.add_subcommand("crds", "Print the CustomResourceDefinitions")
          ->footer("Example:\n  mutantd crds | kubectl apply -f -");
  CLI::App* render =
      app.add_subcommand("render",
                         "Print the objects rendered from manifests, without "
                         "a server or cluster")
          ->footer("Example:\n  mutantd render -f examples/shop.yaml");
  std::vector<std::string> paths;
  std::string ns;
  std::string output_format = "yaml";
  render
      ->add_option("-f,--filename", paths,
                   "A file, a directory, or - for standard input")
      ->type_name("FILE")
      ->required();
  render->add_option("-n,--namespace", ns,
                     "Namespace for manifests that do not specify one");
  render
      ->add_option("-o,--output", output_format,
                   "Output format; json is a v1 List")
      ->check(CLI::IsMember({"yaml", "json"}));
  CLI::App* restore =
      app.add_subcommand("restore", "Restore a backup; mutantd must be stopped")
          ->fallthrough()
          ->footer(
              "Example:\n  mutantd restore backup.db --data-dir "
              "/var/lib/mutantd");
  std::string backup_path;
  restore
      ->add_option("FILE", backup_path, "A file written by `mutantctl backup`")
      ->type_name("")
      ->required();

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  absl::Status status;
  if (*crds) {
    mutant::PrintCrds();
  } else if (*restore) {
    status = mutant::RestoreStore(backup_path, flags.data_directory);
  } else if (*render) {
    status = mutant::PrintChildren(paths, ns, output_format == "json");
  } else {
    status = mutant::Serve(flags);
  }
  if (status.ok() && !std::cout.flush())
    status = absl::UnknownError("cannot write to standard output");
  if (!status.ok())
    std::cerr << "error: " << mutant::ReplaceControlCharacters(status.message())
              << "\n";
  return status.ok() ? 0 : 1;
}
