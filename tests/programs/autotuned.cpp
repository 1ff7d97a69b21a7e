// A CPU program that times four kernels at start-up and keeps the fastest, as an autotuner does.
// Each kernel has its own output bits. A query of kernel k takes 200 * (1 + 0.25 * k) microseconds.
//
//   --queries N     run N queries (default 100)
//   --scale X       multiply all times by X (default 1)
//   --noise FILE    kernel numbers, one a line. Each start that tunes removes the first line, and
//                   measures that kernel as 10 times faster than it is.
//   --no-cache      tune in every start, and do not read or write the cache
//   --build         only choose a kernel, and write it to the file of --engine
//   --engine FILE   without --build: run the kernel in FILE, and do not read or write the cache
#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <iterator>
#include <limits>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "../../examples/program/steadyrt.h"

namespace {

using Clock = std::chrono::steady_clock;

constexpr int KERNELS = 4;

struct Options {
    int queries = 100;
    double scale = 1;
    std::string noise;
    std::string engine;
    bool build = false;
    bool no_cache = false;
};

Options parse_options(int argc, char** argv) {
    Options options;
    for (int i = 1; i < argc; ++i) {
        const std::string word = argv[i];
        const bool has_value = i + 1 < argc;
        if (word == "--build") options.build = true;
        else if (word == "--no-cache") options.no_cache = true;
        else if (word == "--queries" && has_value) options.queries = std::stoi(argv[++i]);
        else if (word == "--scale" && has_value) options.scale = std::stod(argv[++i]);
        else if (word == "--noise" && has_value) options.noise = argv[++i];
        else if (word == "--engine" && has_value) options.engine = argv[++i];
        else throw std::runtime_error("Unknown or incomplete argument " + word + ".");
    }
    return options;
}

std::string read_text(const std::string& path) {
    std::ifstream file(path);
    if (!file) throw std::runtime_error("Cannot read " + path + ".");
    return {std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>()};
}

void write_text(const std::string& path, const std::string& text) {
    std::ofstream file(path);
    if (!(file << text << std::flush)) throw std::runtime_error("Cannot write " + path + ".");
}

std::string format_kernel(int kernel) { return std::to_string(kernel) + "\n"; }

int parse_kernel(const std::string& text, const std::string& source) {
    for (int kernel = 0; kernel < KERNELS; ++kernel) {
        if (text == format_kernel(kernel) || text == std::to_string(kernel)) return kernel;
    }
    throw std::runtime_error(source + " does not hold a kernel number from 0 to 3.");
}

// With both signs, much of the sum cancels, so the order of the additions shows in its bits.
std::vector<float> make_input() {
    std::mt19937 random(1);
    std::vector<float> values(1024);
    for (float& value : values) value = std::ldexp(static_cast<float>(random() >> 8), -23) - 1;
    return values;
}

// Kernel k keeps 2^k partial sums, as vector code of that width does.
float sum(int kernel, const std::vector<float>& values) {
    const std::size_t width = std::size_t{1} << kernel;
    float total = 0;
    for (std::size_t first = 0; first < width; ++first) {
        float partial = 0;
        for (std::size_t i = first; i < values.size(); i += width) partial += values[i];
        total += partial;
    }
    return total;
}

double microseconds_since(Clock::time_point start) {
    return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

float run_query(int kernel, const std::vector<float>& values, double scale) {
    const auto start = Clock::now();
    // Without volatile, the compiler may remove a sum that is not used.
    const volatile float total = sum(kernel, values);
    // Spinning keeps the times steady on a busy machine. A sleep would end late.
    while (microseconds_since(start) < 200 * (1 + 0.25 * kernel) * scale) {}
    return total;
}

// Returns -1 if there is no noise file, or if it has no lines left.
int take_lucky_kernel(const std::string& path) {
    const std::string text = path.empty() ? "" : read_text(path);
    if (text.empty()) return -1;
    const std::size_t end = text.find('\n');
    write_text(path, end == std::string::npos ? "" : text.substr(end + 1));
    return parse_kernel(text.substr(0, end), "The first line of " + path);
}

int tune(const std::vector<float>& values, const Options& options) {
    const int lucky = take_lucky_kernel(options.noise);
    std::vector<double> best_us(KERNELS, std::numeric_limits<double>::infinity());
    for (int kernel = 0; kernel < KERNELS; ++kernel) {
        // One interruption can cost more than the factor of 10, so take the best of a few.
        for (int repeat = 0; repeat < 5; ++repeat) {
            const auto start = Clock::now();
            run_query(kernel, values, options.scale);
            best_us[kernel] = std::min(best_us[kernel], microseconds_since(start));
        }
        if (kernel == lucky) best_us[kernel] /= 10;
    }
    return static_cast<int>(std::min_element(best_us.begin(), best_us.end()) - best_us.begin());
}

int choose_kernel(const std::vector<float>& values, const Options& options) {
    if (!options.build && !options.engine.empty()) {
        return parse_kernel(read_text(options.engine), options.engine);
    }
    if (options.no_cache) return tune(values, options);
    const std::vector<char> cache = steadyrt::read_cache();
    if (!cache.empty()) return parse_kernel({cache.begin(), cache.end()}, "The cache");
    const int kernel = tune(values, options);
    const std::string text = format_kernel(kernel);
    steadyrt::write_cache(text.data(), text.size());
    return kernel;
}

void run_queries(int kernel, const std::vector<float>& values, const Options& options) {
    steadyrt::Times times;
    float total = 0;
    for (int query = 0; query < options.queries; ++query) {
        times.start();
        total = run_query(kernel, values, options.scale);
        times.stop();
    }
    times.save();
    steadyrt::write_outputs(&total, sizeof total);
}

}  // namespace

int main(int argc, char** argv) {
    try {
        const Options options = parse_options(argc, argv);
        const std::vector<float> values = make_input();
        const int kernel = choose_kernel(values, options);
        if (!options.build) run_queries(kernel, values, options);
        else if (!options.engine.empty()) write_text(options.engine, format_kernel(kernel));
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "autotuned: " << error.what() << '\n';
        return 1;
    }
}
