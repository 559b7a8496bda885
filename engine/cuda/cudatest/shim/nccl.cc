// NCCL between processes or threads of one machine. Each message is a file.

#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include "shim.h"

using std::string, std::to_string;

namespace {

enum { SUCCESS, UNHANDLED_CUDA_ERROR, INVALID_ARGUMENT = 4, REMOTE_ERROR = 6 };
enum { SUM = 0, FLOAT32 = 7 };

struct UniqueId { char text[128]; };

struct Communicator {
	string id;
	int size, rank;
	long call_count;

	string get_message_path(int from, int to) { return SHIM_DIR "/" + id + "." + to_string(call_count) + "." + to_string(from) + "." + to_string(to); }

	void send(int to, const float *data, size_t count) {
		string temp_path = get_message_path(rank, to) + ".tmp";
		std::ofstream(temp_path).write((const char *)data, 4 * count);
		rename(temp_path.c_str(), get_message_path(rank, to).c_str());
	}

	bool receive(int from, float *data, size_t count) {
		string name = get_message_path(from, rank);
		for (int poll_count = 0; access(name.c_str(), R_OK) != 0; poll_count++) {
			if (poll_count == 600'000) return false;
			usleep(200);
		}
		std::ifstream file(name);
		unlink(name.c_str());
		return file.read((char *)data, 4 * count) && file.peek() == EOF;
	}

	// begin_call validates a call, and completes the work enqueued before it.
	int begin_call(const float *src, float *dst, size_t count, int type, int root, void *stream) {
		std::lock_guard lock(api_mutex);
		if (!has_context()) return UNHANDLED_CUDA_ERROR;
		if (src != dst || !is_device_range(dst, 4 * count) || type != FLOAT32 || root < 0 || root >= size || !stream) return INVALID_ARGUMENT;
		drain_queue(), call_count++;
		return SUCCESS;
	}
};

} // namespace

extern "C" {

const char *ncclGetErrorString(int status) {
	return status == REMOTE_ERROR ? "a rank is lost or desynchronized" : status == INVALID_ARGUMENT ? "invalid argument" : "unhandled cuda error";
}

// An ID fills its 128 bytes, so that truncation is detected.
int ncclGetUniqueId(UniqueId *id) {
	std::random_device random;
	for (char &c : id->text) c = 'a' + random() % 26;
	return SUCCESS;
}

int ncclCommInitRank(void **communicator, int size, UniqueId id, int rank) {
	if (!has_context()) return UNHANDLED_CUDA_ERROR;
	if (rank < 0 || rank >= size) return INVALID_ARGUMENT;
	*communicator = new Communicator{string(id.text, sizeof id.text), size, rank};
	return SUCCESS;
}

int ncclCommAbort(void *communicator) { return delete (Communicator *)communicator, SUCCESS; }

int ncclReduce(const float *src, float *dst, size_t count, int type, int op, int root, void *communicator, void *stream) {
	Communicator &c = *(Communicator *)communicator;
	if (int status = op == SUM ? c.begin_call(src, dst, count, type, root, stream) : INVALID_ARGUMENT) return status;
	if (c.rank != root) return c.send(root, src, count), SUCCESS;
	std::vector<float> terms(count);
	for (int from = 0; from < c.size; from++) {
		if (from == root) continue;
		if (!c.receive(from, terms.data(), count)) return REMOTE_ERROR;
		for (size_t i = 0; i < count; i++) dst[i] += terms[i];
	}
	return SUCCESS;
}

int ncclBroadcast(const float *src, float *dst, size_t count, int type, int root, void *communicator, void *stream) {
	Communicator &c = *(Communicator *)communicator;
	if (int status = c.begin_call(src, dst, count, type, root, stream)) return status;
	if (c.rank != root) return c.receive(root, dst, count) ? SUCCESS : REMOTE_ERROR;
	for (int to = 0; to < c.size; to++) {
		if (to != root) c.send(to, src, count);
	}
	return SUCCESS;
}

}
