// A TensorRT program that builds its engine at every start. With the same timing cache, each
// start chooses the same tactics. For TensorRT 8.0 to 10.
//
//   g++ -std=c++14 -O2 build_at_start.cpp -o build_at_start -I/usr/local/cuda/include
//       -L/usr/local/cuda/lib64 -lnvinfer -lnvonnxparser -lcudart
#include <NvInfer.h>
#include <NvOnnxParser.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "steadyrt.h"

#define TENSORRT_AT_LEAST(major, minor) \
    (NV_TENSORRT_MAJOR * 100 + NV_TENSORRT_MINOR >= (major) * 100 + (minor))

namespace {

using namespace nvinfer1;

const char* const USAGE =
    "Usage: build_at_start MODEL.onnx [--fp16] [--batch N] [--queries N] [--cache FILE] "
    "[--no-cudnn]";

struct Options {
    const char* model = nullptr;
    const char* cache = nullptr;
    int batch = 0;  // 0 means the model's own batch size, or 1 if that is dynamic.
    int queries = 1000;
    bool fp16 = false;
    bool no_cudnn = false;
};

struct Tensor {
    std::string name;
    bool is_input;
    DataType type;
    Dims shape;
};

class Logger : public ILogger {
public:
    // TensorRT may log from several threads.
    std::atomic<bool> cache_rejected{false};
    std::atomic<bool> cache_given{false};

    void log(Severity severity, const char* message) noexcept override {
        // TensorRT can reject a cache with only a message, and then time everything again.
        // 8.0 may log the last of these also when there is no cache to reject.
        if (std::strstr(message, "cache will not be used") ||
            std::strstr(message, "cache header mismatch") ||
            (cache_given && std::strstr(message, "Detected invalid timing cache"))) {
            cache_rejected = true;
        }
        if (severity <= Severity::kWARNING) std::cerr << "TensorRT: " << message << '\n';
    }
};

void require(bool condition, const std::string& message) {
    if (!condition) throw std::runtime_error(message);
}

void check_cuda(cudaError_t status) {
    if (status == cudaSuccess) return;
    throw std::runtime_error(std::string("CUDA failed: ") + cudaGetErrorString(status));
}

template <typename T>
std::unique_ptr<T> own(T* object, const std::string& name) {
    require(object != nullptr, "TensorRT could not create the " + name + ". See its log above.");
    return std::unique_ptr<T>(object);
}

int parse_count(const std::string& flag, const std::string& text) {
    const bool is_number = !text.empty() && text.size() <= 9 &&
                           text.find_first_not_of("0123456789") == std::string::npos;
    require(is_number && std::stoi(text) > 0, flag + " needs a positive number, not " + text + ".");
    return std::stoi(text);
}

Options parse_options(int argc, char** argv) {
    Options options;
    for (int i = 1; i < argc; ++i) {
        const std::string word = argv[i];
        const bool has_value = i + 1 < argc;
        if (word == "--fp16") options.fp16 = true;
        else if (word == "--no-cudnn") options.no_cudnn = true;
        else if (word == "--batch" && has_value) options.batch = parse_count(word, argv[++i]);
        else if (word == "--queries" && has_value) options.queries = parse_count(word, argv[++i]);
        else if (word == "--cache" && has_value) options.cache = argv[++i];
        else if (word[0] != '-' && !options.model) options.model = argv[i];
        else throw std::runtime_error("Unknown or incomplete argument " + word + ".\n" + USAGE);
    }
    require(options.model != nullptr, USAGE);
    return options;
}

Dims input_shape(const std::string& name, Dims shape, int batch) {
    if (shape.nbDims == 0) return shape;
    if (shape.d[0] < 0) shape.d[0] = batch > 0 ? batch : 1;
    require(batch == 0 || shape.d[0] == batch,
            "Input " + name + " has a fixed batch size of " + std::to_string(shape.d[0]) +
                ". Drop --batch.");
    for (int i = 1; i < shape.nbDims; ++i) {
        require(shape.d[i] >= 0, "Input " + name + " has a dynamic dimension after the first. "
                                 "Set its size in input_shape().");
    }
    return shape;
}

void set_shapes(IBuilder& builder, const INetworkDefinition& network, IBuilderConfig& config,
                int batch) {
    IOptimizationProfile* profile = builder.createOptimizationProfile();  // The builder owns it.
    bool is_dynamic = false;
    for (int i = 0; i < network.getNbInputs(); ++i) {
        const char* name = network.getInput(i)->getName();
        const Dims declared = network.getInput(i)->getDimensions();
        const Dims shape = input_shape(name, declared, batch);
        if (declared.nbDims == 0 || declared.d[0] >= 0) continue;
        profile->setDimensions(name, OptProfileSelector::kMIN, shape);
        profile->setDimensions(name, OptProfileSelector::kOPT, shape);
        profile->setDimensions(name, OptProfileSelector::kMAX, shape);
        is_dynamic = true;
    }
    if (is_dynamic) require(config.addOptimizationProfile(profile) >= 0, "Invalid input shapes.");
}

void configure(IBuilderConfig& config, const Options& options) {
    config.setAvgTimingIterations(8);
#if !TENSORRT_AT_LEAST(8, 4)
    config.setMaxWorkspaceSize(std::size_t{1} << 30);  // The default of 0 excludes many tactics.
#endif
    // TensorRT 10 deprecates these two names, but they still work there.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    if (options.fp16) config.setFlag(BuilderFlag::kFP16);
    const TacticSources cudnn = 1U << static_cast<int>(TacticSource::kCUDNN);
#pragma GCC diagnostic pop
    if (options.no_cudnn) config.setTacticSources(config.getTacticSources() & ~cudnn);
}

std::unique_ptr<IHostMemory> build_plan(const Options& options, Logger& logger) {
    const std::vector<char> given = steadyrt::read_cache(options.cache);
    logger.cache_given = !given.empty();
    const auto builder = own(createInferBuilder(logger), "builder");
    // Bit 0 is kEXPLICIT_BATCH. TensorRT 10 always has an explicit batch.
    const auto network = own(builder->createNetworkV2(NV_TENSORRT_MAJOR < 10 ? 1U : 0U), "network");
    const auto parser = own(nvonnxparser::createParser(*network, logger), "ONNX parser");
    require(parser->parseFromFile(options.model, static_cast<int>(ILogger::Severity::kWARNING)),
            std::string("Cannot parse ") + options.model + ". See TensorRT's log above.");
    const auto config = own(builder->createBuilderConfig(), "builder configuration");
    configure(*config, options);
    set_shapes(*builder, *network, *config, options.batch);

    const std::string rejected =
        "TensorRT rejected the timing cache, so the tactics are not fixed. A cache needs the same "
        "GPU model and TensorRT version, and TensorRT 8 must be able to load cuBLAS and cuDNN.";
    const std::unique_ptr<ITimingCache> cache(
        config->createTimingCache(given.data(), given.size()));
    require(cache && config->setTimingCache(*cache, false) && !logger.cache_rejected, rejected);
    auto plan = own(builder->buildSerializedNetwork(*network, *config), "engine");
    require(!logger.cache_rejected, rejected);

    // A cache grows only when TensorRT times something that the cache did not hold.
    const auto saved = own(cache->serialize(), "serialized timing cache");
    require(given.empty() || saved->size() <= given.size(),
            "The timing cache grew from " + std::to_string(given.size()) + " to " +
                std::to_string(saved->size()) + " bytes, so some tactics were timed again. "
                "Use the model and the options that the cache was made with, or lock again.");
    steadyrt::write_cache(saved->data(), saved->size());
    return plan;
}

// TensorRT 8.5 replaced binding numbers with tensor names.
#if TENSORRT_AT_LEAST(8, 5)
int count_tensors(const ICudaEngine& engine) { return engine.getNbIOTensors(); }

Tensor describe(const IExecutionContext& context, int index) {
    const ICudaEngine& engine = context.getEngine();
    const char* name = engine.getIOTensorName(index);
    return {name, engine.getTensorIOMode(name) == TensorIOMode::kINPUT,
            engine.getTensorDataType(name), context.getTensorShape(name)};
}

bool set_shape(IExecutionContext& context, int index, const Dims& shape) {
    return context.setInputShape(context.getEngine().getIOTensorName(index), shape);
}

bool enqueue(IExecutionContext& context, const std::vector<void*>& buffers, cudaStream_t stream) {
    int index = 0;
    for (void* buffer : buffers) {
        const char* name = context.getEngine().getIOTensorName(index++);
        if (!context.setTensorAddress(name, buffer)) return false;
    }
    return context.enqueueV3(stream);
}
#else
int count_tensors(const ICudaEngine& engine) { return engine.getNbBindings(); }

Tensor describe(const IExecutionContext& context, int index) {
    const ICudaEngine& engine = context.getEngine();
    return {engine.getBindingName(index), engine.bindingIsInput(index),
            engine.getBindingDataType(index), context.getBindingDimensions(index)};
}

bool set_shape(IExecutionContext& context, int index, const Dims& shape) {
    return context.setBindingDimensions(index, shape);
}

bool enqueue(IExecutionContext& context, const std::vector<void*>& buffers, cudaStream_t stream) {
    return context.enqueueV2(buffers.data(), stream, nullptr);
}
#endif

std::size_t element_bytes(const Tensor& tensor) {
    if (tensor.type == DataType::kFLOAT || tensor.type == DataType::kINT32) return 4;
    if (tensor.type == DataType::kHALF) return 2;
    if (tensor.type == DataType::kINT8 || tensor.type == DataType::kBOOL) return 1;
#if TENSORRT_AT_LEAST(10, 0)
    if (tensor.type == DataType::kINT64) return 8;
#endif
    throw std::runtime_error("Add the data type of " + tensor.name + " to element_bytes().");
}

std::size_t tensor_bytes(const Tensor& tensor) {
    std::size_t size = element_bytes(tensor);
    for (int i = 0; i < tensor.shape.nbDims; ++i) {
        require(tensor.shape.d[i] >= 0, "The shape of " + tensor.name + " depends on the data.");
        size *= static_cast<std::size_t>(tensor.shape.d[i]);
    }
    return size;
}

// Floats are from 0.5 to 1. Integers are 0 or 1, which is valid for masks and for token numbers.
std::vector<char> random_input(const Tensor& tensor, std::mt19937& random) {
    std::vector<char> bytes(tensor_bytes(tensor));
    const std::size_t step = element_bytes(tensor);
    for (std::size_t offset = 0; offset < bytes.size(); offset += step) {
        std::uint64_t bits = random();
        if (tensor.type == DataType::kFLOAT) bits = 0x3F000000 | (bits & 0x7FFFFF);
        else if (tensor.type == DataType::kHALF) bits = 0x3800 | (bits & 0x3FF);
        else bits &= 1;
        std::memcpy(&bytes[offset], &bits, step);  // All of TensorRT's platforms are little-endian.
    }
    return bytes;
}

// The buffers and the stream are needed until the program ends, so they are never freed.
void run_queries(IExecutionContext& context, const Options& options) {
    const int count = count_tensors(context.getEngine());
    // The shapes of the outputs are known only after all inputs have theirs.
    for (int i = 0; i < count; ++i) {
        const Tensor tensor = describe(context, i);
        if (!tensor.is_input) continue;
        require(set_shape(context, i, input_shape(tensor.name, tensor.shape, options.batch)),
                "Cannot set the shape of " + tensor.name + ".");
    }
    std::mt19937 random(1);  // A fixed seed gives every start the same inputs.
    std::vector<void*> buffers(count);
    for (int i = 0; i < count; ++i) {
        const Tensor tensor = describe(context, i);
        check_cuda(cudaMalloc(&buffers[i], tensor_bytes(tensor)));
        if (!tensor.is_input) continue;
        const std::vector<char> bytes = random_input(tensor, random);
        check_cuda(cudaMemcpy(buffers[i], bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
    }
    cudaStream_t stream;
    check_cuda(cudaStreamCreate(&stream));

    steadyrt::Times times;
    for (int query = 0; query < options.queries; ++query) {
        times.start();
        if (!enqueue(context, buffers, stream)) throw std::runtime_error("A query failed.");
        check_cuda(cudaStreamSynchronize(stream));
        times.stop();
    }
    times.save();

    for (int i = 0; i < count; ++i) {
        const Tensor tensor = describe(context, i);
        if (tensor.is_input) continue;
        std::vector<char> bytes(tensor_bytes(tensor));
        check_cuda(cudaMemcpy(bytes.data(), buffers[i], bytes.size(), cudaMemcpyDeviceToHost));
        steadyrt::write_outputs(bytes.data(), bytes.size());
    }
}

}  // namespace

int main(int argc, char** argv) {
    static Logger logger;  // It must live longer than every TensorRT object.
    try {
        const Options options = parse_options(argc, argv);
        const auto plan = build_plan(options, logger);
        const auto runtime = own(createInferRuntime(logger), "runtime");
        const auto engine =
            own(runtime->deserializeCudaEngine(plan->data(), plan->size()), "engine");
        const auto context = own(engine->createExecutionContext(), "execution context");
        run_queries(*context, options);
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "build_at_start: " << error.what() << '\n';
        return 1;
    }
}
