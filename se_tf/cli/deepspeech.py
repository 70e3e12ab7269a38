"""DeepSpeech flags that have no effect here, so that its flagfiles can be used as they are."""

import re

# Exact names, not patterns: a mistyped flag must stay an error.
_BY_PREFIX = {
    "": """alphabet_config_path augment automatic_mixed_precision beam_width bytes_output_mode
        cache_for_epochs cudnn_checkpoint dev_cached_features_path drop_source_layers
        force_initialize_learning_rate inter_op_parallelism_threads intra_op_parallelism_threads
        layer_norm lm load_cudnn log_placement metrics_files n_hidden n_steps n_trials
        one_shot_infer read_buffer relu_clip remove_export report_count reverse_dev reverse_test
        reverse_train review_audio_gla_iterations scorer scorer_path test_cached_features_path
        test_output_file train_cached_features_path train_cudnn trie use_allow_growth
        use_cudnn_rnn use_seq_length utf8""",
    "augmentation_": """freq_and_time_masking pitch_and_tempo_scaling sparse_warp
        spec_dropout_keeprate speed_up_std""",
    "augmentation_freq_and_time_masking_": """freq_mask_range number_freq_masks number_time_masks
        time_mask_range""",
    "augmentation_pitch_and_tempo_scaling_": "max_pitch max_tempo min_pitch",
    "augmentation_sparse_warp_": """interpolation_order num_boundary_points num_control_points
        regularization_weight time_warping_para""",
    "cutoff_": "prob top_n",
    "data_aug_features_": "additive multiplicative",
    "dropout_": "rate rate2 rate3 rate4 rate5 rate6",
    "es_": "mean_th std_th steps",
    "export_": """author_id batch_size beam_width contact_info description dir file_name language
        license max_ds_version min_ds_version model_name model_version name tflite version zip""",
    "feature_": "cache win_len win_step",
    "lm_": "alpha alpha_max beta beta_max binary_path trie_path",
}
ASR_ONLY = frozenset(
    prefix + name for prefix, names in _BY_PREFIX.items() for name in names.split()
)

# What these ask for always holds here: utterances are scored one at a time, which gives the scores
# of any batch size, and audio at any rate is resampled.
NOT_NEEDED = frozenset({"dev_batch_size", "test_batch_size", "audio_sample_rate"})


def without_ignored(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """Returns the other arguments, and the ignored flags with their values."""
    kept, ignored, awaiting = [], {}, None
    for argument in arguments:
        flag = re.fullmatch(r"--?([A-Za-z]\w*)(=.*)?", argument, re.DOTALL)
        if awaiting and not argument.startswith("--") and not flag:
            ignored[awaiting], awaiting = argument, None
        elif flag and (flag[1] in NOT_NEEDED or {flag[1], flag[1].removeprefix("no")} & ASR_ONLY):
            ignored[flag[1]], awaiting = (flag[2] or "")[1:], None if flag[2] else flag[1]
        else:
            kept.append(argument)
            awaiting = None
    return kept, ignored
