// A small thread pool for work that lasts tens of microseconds and up.
#pragma once

#include "nn/simd/simd.h"

namespace rlkit::nn {

void run_tasks(Index count, int threads, void (*task)(const void*, Index), const void* context);

// Calls task(i) for every i < count on at most `threads` threads, this one among them, with
// denormals flushed. While another caller has the pool, all tasks run on this thread. An exception
// from a task is rethrown here.
template <class Task>
void parallel_for(Index count, int threads, const Task& task) {
  const auto call = [](const void* context, Index i) { (*static_cast<const Task*>(context))(i); };
  run_tasks(count, threads, call, &task);
}

}  // namespace rlkit::nn
