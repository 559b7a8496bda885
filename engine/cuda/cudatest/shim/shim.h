// Declarations common to the emulated libraries.
#pragma once

#include <cstddef>
#include <functional>
#include <mutex>

#include "threads.h"

// Every call holds this lock.
extern std::mutex api_mutex;

// has_context reports whether the calling thread has a current context.
bool has_context();

// is_device_range reports whether some bytes lie within one allocation.
bool is_device_range(const void *start, size_t size);

// enqueue adds work to the queue of all streams. As on a real GPU it is asynchronous:
// here it runs only when the host synchronizes.
void enqueue(std::function<void()> work);
void drain_queue();

// run_block runs the threads of one block, in descending order if reverse.
void run_block(const std::function<void()> &kernel, bool reverse);
