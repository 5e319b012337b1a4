#pragma once

#include <mutex>

#include "commands/tasks/task.h"
#include "engines/nomad/api/session.h"

namespace shim::tasks {

// "ID" or "ID@NAMESPACE".
nomad::VolumeName SplitName(const std::string& name, const std::string& default_space = "default");

// Each is a batch job with the Docker driver. A secret is an item of a Variable. A job may read
// only the Variable of its own name, so its secrets are copied there for as long as it exists.
class NomadTasks final : public Tasks {
 public:
  explicit NomadTasks(const nomad_api::Session& session) : session_(session) {}

  absl::StatusOr<std::vector<std::string>> KeysOf(
      const std::vector<std::string>& secrets) const override;
  absl::Status Start(const Spec& spec) const override;
  absl::StatusOr<State> Look(const std::string& name) const override;
  absl::StatusOr<std::string> Output(const std::string& name, bool whole) const override;
  absl::StatusOr<bool> Remove(const std::string& name) const override;

  absl::StatusOr<std::vector<http::Json>> Nodes() const;
  // `kind` is "allocations" or "evaluations".
  absl::StatusOr<std::vector<http::Json>> OfJob(const std::string& name,
                                                const std::string& kind) const;

 private:
  nomad_api::Call In(const std::string& name, nomad_api::Call call) const;
  absl::StatusOr<std::vector<http::Json>> List(const nomad_api::Call& call) const;
  absl::StatusOr<nomad::Items> ValuesOf(const std::vector<std::string>& secrets) const;
  absl::StatusOr<http::Json> ReadJob(const std::string& name) const;
  // Of a job whose allocations have ended.
  absl::StatusOr<bool> HasReleased(const std::string& name, const http::Json& job) const;
  absl::Status StopJob(const std::string& name, bool purge) const;

  const nomad_api::Session& session_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, absl::Time> ended_;  // When that was first seen, by task.
};

}  // namespace shim::tasks
