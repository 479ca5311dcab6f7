#include "cpu/thread_pool.h"

#include <chrono>
#include <utility>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace cbknn {
namespace {

// Transmittances and Adam's moments decay into denormals, which x86 handles a hundred times slower.
struct FlushDenormals {
#ifdef __SSE2__
  const unsigned saved = _mm_getcsr();
  FlushDenormals() { _mm_setcsr(saved | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved); }
#endif
};

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;
// Going to sleep and being woken takes about this much processor time, so no spin lasts longer.
constexpr auto kSleepCost = 15us;
// A sleeper would come too late for less work than this.
constexpr auto kWorthWaking = 200us;

template <class Condition>
void linger(Clock::duration patience, Condition done) {
  const auto end = Clock::now() + patience;
  while (!done() && Clock::now() < end) {
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  for (int thread = 1; thread < threads; ++thread)
    helpers_.emplace_back(&ThreadPool::help, this, thread);
}

ThreadPool::~ThreadPool() {
  {
    std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::run(int tasks, const Task& task) {
  std::unique_lock lock(mutex_);
  task_ = &task, tasks_ = tasks, next_ = 0;
  if (tasks > 1) ++round_;
  lock.unlock();
  // Helpers that still linger join at once. The first tasks show whether to wake the others.
  bool woken = helpers_.empty();
  const auto start = Clock::now();
  int done = 0;
  work(task, 0, [&] {
    if (woken || (Clock::now() - start) * (tasks - next_) < kWorthWaking * ++done) return;
    posted_.notify_all(), woken = true;
  });
  // Its caller waits too, so the last task gets more patience.
  linger(3 * kSleepCost, [&] { return busy_ == 0; });
  lock.lock();
  task_ = nullptr;
  finished_.wait(lock, [&] { return busy_ == 0; });
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::help(int thread) {
  for (unsigned seen = 0;;) {
    linger(kSleepCost, [&] { return round_ != seen; });
    std::unique_lock lock(mutex_);
    posted_.wait(lock, [&] { return stopping_ || round_ != seen; });
    if (stopping_) return;
    seen = round_;
    if (!task_ || next_ >= tasks_) continue;
    ++busy_;
    const Task* task = task_;
    lock.unlock();
    work(*task, thread, [] {});
    lock.lock();
    if (--busy_ == 0) finished_.notify_one();
  }
}

template <class Function>
void ThreadPool::work(const Task& task, int thread, Function after_each) {
  [[maybe_unused]] const FlushDenormals flush;
  try {
    for (int index; (index = next_++) < tasks_; after_each()) task(index, thread);
  } catch (...) {
    std::lock_guard lock(mutex_);
    error_ = std::current_exception();
  }
}

}  // namespace cbknn
