// NVRTC, emulated with g++. Compiled libraries are cached by the hash of their source.

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <sstream>
#include <string>

#include "shim.h"

using std::string;

struct Program { string source, image; };

// append_exports adds an EXPORT line for each kernel. A kernel's declaration starts
// with KERNEL or with a macro whose name ends in KERNEL.
static string append_exports(const string &source) {
	string all = source;
	std::istringstream lines(source);
	for (string line; getline(lines, line);) {
		size_t end = line.find("KERNEL ");
		if (end != string::npos && line.find(' ') == end + 6) all += "EXPORT(" + line.substr(end + 7, line.find('(') - end - 7) + ")\n";
	}
	return all;
}

extern "C" {

const char *nvrtcGetErrorString(int) { return "g++ failed"; }
int nvrtcGetNumSupportedArchs(int *count) { return *count = 1, 0; }
int nvrtcGetSupportedArchs(int *archs) { return *archs = 90, 0; }
int nvrtcCreateProgram(Program **program, const char *source, const char *, int, char **, char **) { return *program = new Program{source}, 0; }
int nvrtcDestroyProgram(Program **program) { return delete *program, 0; }

int nvrtcCompileProgram(Program *program, int, const char *const *) {
	program->image = SHIM_DIR "/" + std::to_string(std::hash<string>()(program->source)) + ".so";
	if (access(program->image.c_str(), R_OK) == 0) return 0;
	string temp_path = program->image + "." + std::to_string(gettid()), source = temp_path + ".cc";
	std::ofstream(source) << append_exports(program->source);
	// A misaligned access, or an index outside an array, traps.
	const char *arguments[] = {COMPILER, "-std=c++17", "-O2", "-fno-strict-aliasing", "-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error",
		"-shared", "-fPIC", "-fvisibility=hidden", "-include", SHIM_DIR "/device.h", "-o", temp_path.c_str(), source.c_str(), SHIM_DIR "/cudashim.so", nullptr};
	const char *environment[] = {"PATH=" TOOL_PATH, nullptr}; // a test may have emptied its own
	pid_t child;
	int status = posix_spawn(&child, COMPILER, nullptr, nullptr, (char **)arguments, (char **)environment);
	if (status == 0) waitpid(child, &status, 0);
	unlink(source.c_str());
	return status || rename(temp_path.c_str(), program->image.c_str());
}

int nvrtcGetProgramLogSize(Program *, size_t *size) { return *size = 1, 0; }
int nvrtcGetProgramLog(Program *, char *log) { return *log = 0; }
int nvrtcGetCUBINSize(Program *program, size_t *size) { return *size = program->image.size() + 1, 0; }
int nvrtcGetCUBIN(Program *program, char *image) { return strcpy(image, program->image.c_str()), 0; }
int nvrtcGetPTXSize(Program *, size_t *) { return 1; }
int nvrtcGetPTX(Program *, char *) { return 1; }

}
