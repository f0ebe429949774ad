"""Records a block's allocations as it runs. Only this part of `memory` needs torch."""
