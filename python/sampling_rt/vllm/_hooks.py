"""What the samplers import from vLLM."""

from .._engine import Engine

ENGINE = Engine("vllm", "0.33")
_RUNNER = "vllm.v1.worker.gpu"

platform = ENGINE.hook("vllm.platforms:current_platform")
logger = ENGINE.hook("vllm.logger:init_logger")("vllm.sampling_rt")

if platform.is_cpu():
    ENGINE.hook("vllm.v1.worker.cpu.shm")  # It patches what follows, so it has to come first.

Sampler = ENGINE.hook(f"{_RUNNER}.sample.sampler:Sampler")
RejectionSampler = ENGINE.hook(f"{_RUNNER}.spec_decode.rejection_sampler:RejectionSampler")
LogitBiasState = ENGINE.hook(f"{_RUNNER}.sample.logit_bias:LogitBiasState")
PenaltiesState = ENGINE.hook(f"{_RUNNER}.sample.penalties:PenaltiesState")
BadWordsState = ENGINE.hook(f"{_RUNNER}.sample.bad_words:BadWordsState")
LogitsContext = ENGINE.hook(f"{_RUNNER}.sample.logits_processor:LogitsContext")

SamplerOutput = ENGINE.hook(f"{_RUNNER}.sample.output:SamplerOutput")
SamplingMaskTensors = ENGINE.hook(f"{_RUNNER}.sample.output:SamplingMaskTensors")
MAX_COMPACT_SUPPORT = ENGINE.hook(f"{_RUNNER}.sample.output:MAX_COMPACT_SUPPORT")
LogprobsTensors = ENGINE.hook("vllm.v1.outputs:LogprobsTensors")

async_tensor_h2d = ENGINE.hook("vllm.utils.torch_utils:async_tensor_h2d")
compute_token_logprobs = ENGINE.hook(f"{_RUNNER}.sample.logprob:compute_token_logprobs")
compute_topk_scores = ENGINE.hook(f"{_RUNNER}.sample.prompt_logprob:compute_topk_scores")
gather_draft_sampled = ENGINE.hook(f"{_RUNNER}.spec_decode.rejection_sampler:gather_draft_sampled")
get_num_nans = ENGINE.hook(f"{_RUNNER}.metrics.logits:get_num_nans")
get_num_sampled_and_rejected = ENGINE.hook(f"{_RUNNER}.input_batch:get_num_sampled_and_rejected")
prompt_logprob = ENGINE.hook(f"{_RUNNER}.sample.prompt_logprob")
