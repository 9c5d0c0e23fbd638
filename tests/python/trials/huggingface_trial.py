import tempfile

import tokenizers
import torch
import transformers

import lineal.huggingface
from tests.python.trials import probe

METRIC = "eval_loss"
RATE_SHARES, DECAY_SHARES = [1, 1], [1, 0]
WORDS = 16


def expected_rate(row, total):
    done, warmup = row["step"] - 1, row["warmup_steps"]
    return row["learning_rate"] * (
        done / warmup if done < warmup else (total - done) / (total - warmup)
    )


def load(folder):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
    assert model.config.use_cache
    assert transformers.AutoTokenizer.from_pretrained(folder).encode("w3 w5") == [3, 5]
    loss = model(**transformers.default_data_collator(sequences(probe.BATCH))).loss
    return loss.item(), model.decoder.final_layer_norm.weight


def sequences(count):
    tokens = torch.randint(2, WORDS, (count, 6), generator=torch.Generator().manual_seed(count))
    return [{"input_ids": row, "labels": row} for row in tokens]


def padded_sequences():
    """With from none to five labels."""
    rows = enumerate(sequences(probe.EXAMPLES))
    return [
        row | {"labels": row["labels"].masked_fill(torch.arange(6) >= place % 6, -100)}
        for place, row in rows
    ]


class NoisySequences(torch.utils.data.Dataset):
    rows = sequences(probe.EXAMPLES)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows[index]
        return row | {"input_ids": row["input_ids"].roll(int(2 * probe.noise()))}


def tokenizer():
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{i}": i for i in range(WORDS)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="w0", eos_token="w1"
    )


def network(options):
    probe.seed(0)
    drop = 0 if options.get("splittable") else 0.1
    if options.get("t5"):
        sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
        config = transformers.T5Config(
            vocab_size=WORDS, dropout_rate=drop, decoder_start_token_id=0, **sizes
        )
        return transformers.T5ForConditionalGeneration(config)
    sizes = {"n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1}
    drops = {"resid_pdrop": drop, "embd_pdrop": drop, "attn_pdrop": drop}
    config = transformers.GPT2Config(
        vocab_size=WORDS, bos_token_id=1, eos_token_id=1, **sizes, **drops
    )
    model = transformers.GPT2LMHeadModel(config)
    if options.get("lora"):
        import peft

        lora = peft.LoraConfig(
            r=2, target_modules=["c_attn"], fan_in_fan_out=True, task_type="CAUSAL_LM"
        )
        return peft.get_peft_model(model, lora)
    return model


def train(options):
    model = network(options)
    exact = options.get("splittable")
    kind = "Seq2Seq" if options.get("t5") else ""
    with tempfile.TemporaryDirectory() as folder, probe.watching(model, options):
        arguments = getattr(transformers, f"{kind}TrainingArguments")(
            folder,
            **{
                "use_cpu": True,
                "seed": options.get("seed", 0),
                "num_train_epochs": options.get("epochs", 1),
                "learning_rate": probe.RATE,
                "weight_decay": 0 if options.get("t5") else probe.DECAY,
                "max_grad_norm": probe.clip(options),
                "per_device_train_batch_size": probe.BATCH,
                "per_device_eval_batch_size": probe.BATCH,
                "gradient_accumulation_steps": probe.ACCUMULATE,
                "gradient_checkpointing": True,
                "neftune_noise_alpha": None if exact else 1.0,
                "bf16": not exact and not options.get("scaler"),
                "dataloader_num_workers": options.get("workers", 0),
                "eval_strategy": "epoch",
                "save_strategy": "no",
                "disable_tqdm": True,
                **options.get("arguments", {}),
            },
        )
        callbacks = []
        if "patience" in options:
            callbacks.append(transformers.EarlyStoppingCallback(options["patience"], 100))
        trainer = getattr(transformers, f"{kind}Trainer")(
            model,
            arguments,
            data_collator=transformers.default_data_collator,
            train_dataset=padded_sequences() if exact else NoisySequences(),
            eval_dataset=sequences(probe.BATCH),
            processing_class=tokenizer() if kind else None,
            callbacks=callbacks,
        )
        if options.get("scaler"):  # What fp16=True sets up on a GPU.
            trainer.accelerator.scaler = torch.amp.GradScaler("cpu", probe.LOSS_SCALE)
            trainer.accelerator.state._mixed_precision = "fp16"
            trainer.accelerator.native_amp = True
        if options.get("plain"):
            trainer.train()
        else:
            lineal.huggingface.train(trainer)


if __name__ == "__main__":
    probe.main(train)
