"""What search and speech models have in common."""


class AuxiliaryModel:
    on_gpu = False
    engines_on_cpu = 1  # this one included; any thread may set it

    def share_of(self, threads: int) -> int:
        return max(1, threads // self.engines_on_cpu)
