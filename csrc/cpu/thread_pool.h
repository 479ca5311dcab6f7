// Threads that help the caller through a list of tasks.
//
// The tracker, the mapper and the decoder share few cores, so a helper may not get one in time.
// OpenMP would then hold the caller at its barrier; here the caller just does the tasks itself.
#pragma once

#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace cbknn {

class ThreadPool {
 public:
  using Task = std::function<void(int task, int thread)>;

  explicit ThreadPool(int threads);
  ~ThreadPool();
  int threads() const { return int(helpers_.size()) + 1; }
  // Returns when all are done, and rethrows what one of them threw.
  void run(int tasks, const Task& task);

 private:
  void help(int thread);
  template <class Function>
  void work(const Task& task, int thread, Function after_each);

  std::vector<std::thread> helpers_;
  std::mutex mutex_;
  std::condition_variable posted_, finished_;
  const Task* task_ = nullptr;
  int tasks_ = 0;
  std::atomic<int> next_{0}, busy_{0};
  std::atomic<unsigned> round_{0};
  std::exception_ptr error_;
  bool stopping_ = false;
};

}  // namespace cbknn
