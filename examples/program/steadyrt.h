// The three files through which steadyrt measures a program: `steadyrt bench "cmd:./app"`.
// Copy this header into your project. It needs only C++14 and its standard library.
//
//   STEADYRT_TIMES     Times::save()                  the time of each query
//   STEADYRT_OUTPUTS   write_outputs()                the output bytes
//   STEADYRT_CACHE     read_cache(), write_cache()    the timing cache
//
// steadyrt sets these environment variables. The program also runs without them.
// A file that cannot be read or written gives a std::runtime_error. Call from one thread.
#ifndef STEADYRT_H
#define STEADYRT_H

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <locale>
#include <random>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace steadyrt {
namespace detail {

// Returns an empty string if the variable is not set.
inline std::string environment(const char* name) {
#ifdef _MSC_VER
#pragma warning(suppress : 4996)  // MSVC warns about getenv, although it is standard.
#endif
    const char* value = std::getenv(name);
    return value ? value : "";
}

inline bool exists(const std::string& path) { return std::ifstream(path).is_open(); }

inline std::vector<char> read_file(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    std::vector<char> bytes;
    char block[4096];
    while (file.read(block, sizeof block) || file.gcount() > 0) {
        bytes.insert(bytes.end(), block, block + file.gcount());
    }
    if (!file.eof()) throw std::runtime_error("Cannot read " + path + ".");
    return bytes;
}

inline void write_file(const std::string& path, const void* data, std::size_t size,
                       std::ios::openmode mode = std::ios::trunc) {
    std::ofstream file(path, std::ios::binary | mode);
    file.write(static_cast<const char*>(data), static_cast<std::streamsize>(size));
    file.close();  // A full disk may show only here.
    if (!file) throw std::runtime_error("Cannot write " + path + ".");
}

}  // namespace detail

// Record every query, also the first slow ones: steadyrt finds the warm-up itself.
class Times {
public:
    void start() { started_ms_ = now_ms(); }

    // Wait for the GPU before this call. Otherwise only the launch is timed.
    void stop() { queries_.push_back({started_ms_, now_ms() - started_ms_}); }

    // For a time that was measured in another way, such as by CUDA events.
    // Call it right after the query ends, because the start is calculated from this moment.
    void add(double latency_ms) {
        double start_ms = now_ms() - latency_ms;
        // This start is an estimate, and steadyrt needs each start to be after the last one.
        if (!queries_.empty() && start_ms < queries_.back().start_ms + 1e-5) {
            start_ms = queries_.back().start_ms + 1e-5;
        }
        queries_.push_back({start_ms, latency_ms});
    }

    // Writes CSV to STEADYRT_TIMES. If that is not set, prints it, which works through ssh.
    // Call it right after the last query: steadyrt uses the file's modification time to match
    // the GPU's clock readings to the queries.
    void save() const {
        std::ostringstream csv;
        csv.imbue(std::locale::classic());  // Other locales may write a decimal comma.
        csv << std::fixed << std::setprecision(6) << "start_ms,latency_ms\n";
        for (const Query& query : queries_) {
            csv << query.start_ms - queries_.front().start_ms << ',' << query.latency_ms << '\n';
        }
        const std::string text = csv.str();
        const std::string path = detail::environment("STEADYRT_TIMES");
        if (!path.empty()) {
            detail::write_file(path, text.data(), text.size());
        } else if (!(std::cout << text << std::flush)) {
            throw std::runtime_error("Cannot write the times to stdout.");
        }
    }

private:
    using Clock = std::chrono::steady_clock;

    struct Query {
        double start_ms;
        double latency_ms;
    };

    double now_ms() const {
        return std::chrono::duration<double, std::milli>(Clock::now() - created_).count();
    }

    Clock::time_point created_ = Clock::now();
    double started_ms_ = 0;
    std::vector<Query> queries_;
};

// Writes bytes from host memory to STEADYRT_OUTPUTS, if that is set.
// Later calls append, so call it once for each output tensor, always in the same order.
inline void write_outputs(const void* data, std::size_t size) {
    static bool is_first_call = true;
    const std::string path = detail::environment("STEADYRT_OUTPUTS");
    if (path.empty()) return;
    detail::write_file(path, data, size, is_first_call ? std::ios::trunc : std::ios::app);
    is_first_call = false;
}

// Returns the timing cache to build with. No bytes means: build with a new cache.
// If STEADYRT_CACHE is not set, reads `shipped`, the file from `steadyrt build
// --save-timing-cache`. That file must exist, or the program would lose its lock silently.
inline std::vector<char> read_cache(const char* shipped = nullptr) {
    const std::string path = detail::environment("STEADYRT_CACHE");
    if (!path.empty()) return detail::exists(path) ? detail::read_file(path) : std::vector<char>();
    if (!shipped) return {};
    std::vector<char> bytes = detail::read_file(shipped);
    if (bytes.empty()) throw std::runtime_error(std::string(shipped) + " is empty.");
    return bytes;
}

// Writes STEADYRT_CACHE, if that is set and the file does not exist yet.
inline void write_cache(const void* data, std::size_t size) {
    const std::string path = detail::environment("STEADYRT_CACHE");
    if (path.empty() || detail::exists(path)) return;
    // The rename is atomic, so a program that is killed never leaves half a cache.
    const std::string temporary = path + "." + std::to_string(std::random_device()()) + ".tmp";
    try {
        detail::write_file(temporary, data, size);
        if (std::rename(temporary.c_str(), path.c_str()) == 0) return;
    } catch (const std::runtime_error&) {
        // The error below names the file that the user knows.
    }
    std::remove(temporary.c_str());
    throw std::runtime_error("Cannot write " + path + ".");
}

}  // namespace steadyrt

#endif  // STEADYRT_H
