#include "nn/pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#ifndef _WIN32
#include <pthread.h>
#endif

#include "nn/cpu.h"

namespace rlkit::nn {
namespace {

using Clock = std::chrono::steady_clock;
using Task = void (*)(const void*, Index);

// Long enough to bridge the Python between two kernels of one update.
constexpr auto kSpinTime = std::chrono::microseconds(500);
// About the length of a task. A worker that takes longer may be waiting for the caller's core.
constexpr auto kPatience = std::chrono::microseconds(200);

// Waits a moment, offering the core to any thread that has real work.
void idle() {
  for (int i = 0; i < 16; ++i) spin_hint();
  std::this_thread::yield();
}

class Pool {
 public:
  // False, with nothing done, if another caller has the pool.
  bool try_run(Index count, int helpers, Task task, const void* context) {
    const std::unique_lock turn(caller_mutex_, std::try_to_lock);
    if (!turn) return false;
    hire(helpers);
    task_ = task;
    context_ = context;
    unfinished_ = count;
    helpers_ = helpers;
    unclaimed_ = Range{0, static_cast<std::uint32_t>(count)};
    if (sleepers_ > 0) {
      const std::lock_guard lock(mutex_);
      wake_.notify_all();
    }
    while (run_one(/*from_front=*/true)) {
    }
    for (const auto deadline = Clock::now() + kPatience; unfinished_ > 0;) {
      Clock::now() < deadline ? spin_hint() : idle();
    }
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    return true;
  }

 private:
  struct alignas(8) Range {
    std::uint32_t begin, end;
  };

  void hire(int helpers) {
    try {
      for (; workers_ < helpers; ++workers_) std::thread(&Pool::work, this, workers_).detach();
    } catch (const std::system_error&) {
      // The system has no more threads to give, so the caller does their share.
    }
  }

  // The caller claims from the front and workers from the back, so that on two threads a part of
  // the batch tends to stay in one core's cache from call to call. The job is read only after a
  // claim, and cannot be replaced before that task has finished.
  bool run_one(bool from_front) {
    Range range = unclaimed_, rest;
    do {
      if (range.begin == range.end) return false;
      rest = from_front ? Range{range.begin + 1, range.end} : Range{range.begin, range.end - 1};
    } while (!unclaimed_.compare_exchange_weak(range, rest));
    try {
      task_(context_, from_front ? range.begin : rest.end);
    } catch (...) {
      const std::lock_guard lock(mutex_);
      error_ = std::current_exception();
    }
    --unfinished_;
    return true;
  }

  void work(int worker) {
    const FlushDenormals flush;
    const auto wanted = [&] {
      const Range range = unclaimed_;
      return range.begin != range.end && worker < helpers_;
    };
    for (auto deadline = Clock::now() + kSpinTime;;) {
      if (wanted()) {
        run_one(/*from_front=*/false);
      } else if (Clock::now() < deadline) {
        idle();
        continue;
      } else {
        // One wait, not a loop: a worker that wakes too late for this job spins for the next.
        std::unique_lock lock(mutex_);
        ++sleepers_;
        if (!wanted()) wake_.wait(lock);
        --sleepers_;
        if (worker >= helpers_) continue;
      }
      deadline = Clock::now() + kSpinTime;
    }
  }

  std::mutex caller_mutex_;
  int workers_ = 0;
  Task task_ = nullptr;
  const void* context_ = nullptr;
  std::atomic<Range> unclaimed_{Range{0, 0}};
  std::atomic<Index> unfinished_ = 0;
  std::atomic<int> helpers_ = 0;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr error_;
};

// Never destroyed, since its detached workers outlive static destructors.
std::atomic<Pool*> current_pool = nullptr;

#ifndef _WIN32
// A forked child has none of the workers and may inherit held locks, so it starts a new pool.
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });
#endif

Pool& pool() {
  Pool* existing = current_pool;
  if (existing) return *existing;
  auto fresh = std::make_unique<Pool>();
  return current_pool.compare_exchange_strong(existing, fresh.get()) ? *fresh.release() : *existing;
}

const Index cores = std::max(1u, std::thread::hardware_concurrency());

}  // namespace

void run_tasks(Index count, int threads, Task task, const void* context) {
  const FlushDenormals flush;
  const int helpers = static_cast<int>(std::min({Index{threads}, count, cores})) - 1;
  if (helpers > 0 && pool().try_run(count, helpers, task, context)) return;
  for (Index i = 0; i < count; ++i) task(context, i);
}

}  // namespace rlkit::nn
