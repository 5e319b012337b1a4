#include "engines/swarm/api/client.h"

#include <atomic>
#include <filesystem>

#include "engines/swarm/api/session.h"
#include "engines/swarm/engine.h"
#include "lib/base/status.h"
#include "lib/loop/worker.h"
#include "lib/os/system.h"

namespace shim::swarm_api {
namespace {

constexpr char kDockerSocket[] = "/var/run/docker.sock";
// What a change was decided on grows old while it waits behind others.
constexpr std::chrono::seconds kQueuePatience(5);

// Runs a Session's calls off the loop. Polls, changes, the guard, queries, starts, events and the
// slow import of an image each have their own thread, so that none waits for another.
class ThreadedApi final : public swarm::Api {
 public:
  ThreadedApi(absl::StatusOr<http::Endpoint> endpoint, std::string driver, loop::Loop& loop,
              std::optional<HostStore> host = std::nullopt)
      : session_(std::move(endpoint), std::move(driver), std::move(host)),
        polls_(loop),
        changes_(loop),
        guard_(loop),
        images_(loop),
        queries_(loop),
        starts_(loop),
        events_(loop) {}
  ~ThreadedApi() override { session_.Cancel(); }

  Reply<swarm::Self> Identify() override { return On(polls_, &Session::Identify); }
  Reply<bool> HasEvents() override { return On(polls_, &Session::HasEvents); }
  Reply<bool> AwaitQuery() override { return On(events_, &Session::AwaitQuery); }
  Reply<std::vector<swarm::Container>> Containers(const std::string& driver) override {
    // Those who ask before a list is sent for can share it, as it is newer than each question.
    ContainerList& list = container_lists_[driver];
    if (list.sent && !*list.sent && !list.reply.ready()) return list.reply;
    list.sent = std::make_shared<std::atomic<bool>>(false);
    const auto send = [sent = list.sent](const Session& session, const std::string& name) {
      *sent = true;
      return session.Containers(name);
    };
    return list.reply = On(guard_, send, driver);
  }
  Reply<std::vector<swarm::Container>> UsersOf(const std::string& name) override {
    return On(guard_, &Session::UsersOf, name);
  }
  Reply<bool> StartAgain(const std::string& id, const std::string& words) override {
    return On(starts_, &Session::StartAgain, id, words);
  }
  Reply<bool> Runs(const std::string& id) override { return On(guard_, &Session::Runs, id); }
  Reply<bool> FindsPath(const std::string& path) override {
    return On(starts_, &Session::FindsPath, path);
  }
  Done Kill(const std::string& id) override { return On(queries_, &Session::Kill, id); }
  Done ProvideImage() override { return On(images_, &Session::ProvideImage); }
  Reply<swarm::Cluster> Poll() override { return On(polls_, &Session::Poll); }
  Reply<bool> HasGlobalUser(const swarm::Volume& volume) override {
    return On(guard_, &Session::HasGlobalUser, volume);
  }
  Reply<swarm::Volume> InspectVolume(const std::string& id) override {
    return On(changes_, &Session::InspectVolume, id);
  }
  Reply<swarm::Node> InspectNode(const std::string& id) override {
    return On(changes_, &Session::InspectNode, id);
  }
  Reply<swarm::Task> InspectTask(const std::string& id) override {
    return On(changes_, &Session::InspectTask, id);
  }
  Done Store(const swarm::OwnObject& object) override {
    return On(changes_, &Session::Store, object);
  }
  Done Remove(swarm::Kind kind, const std::string& id) override {
    return On(changes_, &Session::Remove, kind, id);
  }
  Done TouchNode(const std::string& id) override { return On(changes_, &Session::TouchNode, id); }
  Done PauseNode(const swarm::Node& node, bool paused) override {
    return On(changes_, &Session::PauseNode, node, paused);
  }
  Done AnswerInContainer(const std::string& id, const swarm::NodeAnswer& answer) override {
    return On(queries_, &Session::AnswerInContainer, id, answer);
  }
  Reply<swarm::NodeAnswer> ReadAnswer(const std::string& id) override {
    return On(queries_, &Session::ReadAnswer, id);
  }
  Done Steer(const swarm::Service& service, const std::set<std::string>& avoided) override {
    return On(changes_, &Session::Steer, service, avoided);
  }
  Done SetAvailability(const swarm::Volume& volume, swarm::Availability availability) override {
    return On(changes_, &Session::SetAvailability, volume, availability);
  }
  Done Save(const std::string& id) override { return On(changes_, &Session::Save, id); }
  Done CheckRestorable(const swarm::Saved& saved) override {
    return On(changes_, &Session::CheckRestorable, saved);
  }
  Done Restore(const swarm::Saved& saved) override {
    return On(changes_, &Session::Restore, saved);
  }

 private:
  template <typename Call, typename... Arguments>
  using ResultOf = std::invoke_result_t<Call, Session&, const Arguments&...>;

  template <typename Call, typename... Arguments>
  async::Future<ResultOf<Call, Arguments...>> On(loop::Worker& worker, const Call& call,
                                                 const Arguments&... arguments) {
    const auto too_late = std::chrono::steady_clock::now() + kQueuePatience;
    return worker.Do([this, call, too_late, arguments...]() -> ResultOf<Call, Arguments...> {
      RETURN_IF_ERROR(session_.address_trouble());
      if (std::chrono::steady_clock::now() > too_late) {
        return absl::DeadlineExceededError(
            "not sent, as Docker is slow to answer earlier requests");
      }
      return std::invoke(call, session_, arguments...);
    });
  }

  struct ContainerList {
    std::shared_ptr<std::atomic<bool>> sent;
    Reply<std::vector<swarm::Container>> reply;
  };

  Session session_;
  std::map<std::string, ContainerList> container_lists_;  // The latest, by driver.
  loop::Worker polls_;
  loop::Worker changes_;
  loop::Worker guard_;
  loop::Worker images_;
  loop::Worker queries_;
  loop::Worker starts_;
  loop::Worker events_;
};

}  // namespace

std::optional<absl::StatusOr<http::Endpoint>> DockerOf(const config::Settings& settings) {
  std::map<std::string, std::string> environment = os::Environment();
  const std::string host =
      settings.docker_host.empty() ? environment["DOCKER_HOST"] : settings.docker_host;
  // Where the socket was mounted once, Docker leaves an empty file.
  std::error_code missing;
  if (host.empty() ? !std::filesystem::is_socket(kDockerSocket, missing) : host == "none")
    return std::nullopt;
  return docker::FindEndpoint(host.empty() ? kDockerSocket : host, environment);
}

core::EngineFactory Factory(const config::Settings& settings, loop::Loop& loop) {
  return [settings, &loop](const core::Services& services) {
    swarm::Apis apis;
    if (const auto endpoint = DockerOf(settings)) {
      apis.swarm = std::make_unique<ThreadedApi>(*endpoint, settings.driver, loop);
      apis.host = std::make_unique<ThreadedApi>(*endpoint, settings.driver, loop,
                                                HostStore(settings.state_dir));
    }
    return swarm::MakeEngine(services, std::move(apis), settings.watch_interval);
  };
}

}  // namespace shim::swarm_api
