"""The usual loop: AdamW with a rate for each part, a schedule, accumulation and clipping."""

import torch


class Trainer:
    def __init__(self, model, settings, total_steps, bf16=False):
        self.model, self.clip, self.bf16 = model, settings["clip"], bf16
        self.device = next(model.parameters()).device.type
        for name, weight in model.named_parameters():
            if name.endswith("word_embeddings.weight"):
                weight.requires_grad_(settings["tune_words"])
        learned = [(name, weight) for name, weight in model.named_parameters() if weight.requires_grad]
        groups = [
            {"params": [weight for name, weight in learned if model.rate_of(name) == rate], "lr": settings[rate]}
            for rate in ("encoder_rate", "fusion_rate", "ordering_rate")
        ]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=settings["weight_decay"], fused=True)

        def factor(step):
            progress = (step + 0.5) / total_steps
            warmth = min(progress / settings["warmup"], 1) if settings["warmup"] else 1
            drops = (progress >= 20 / 30) + (progress >= 25 / 30)
            return warmth * (1 - progress if settings["schedule"] == "linear" else 0.1**drops)

        self.schedule = torch.optim.lr_scheduler.LambdaLR(self.optimizer, factor)

    def update(self, batches, epochs):
        """Returns the loss as a tensor, since reading it would make a GPU wait."""
        whole, loss = sum(map(self.model.size_of, batches)), 0
        for batch in batches:
            with torch.autocast(self.device, torch.bfloat16, enabled=self.bf16):
                part = self.model(batch, epochs) * self.model.size_of(batch) / whole
            part.backward()
            loss += part.detach()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), self.clip, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.schedule.step()
        self.model.after_update()
        return loss
