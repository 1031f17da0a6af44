"""The `ranking` selector: view selection learned by differentiable ranking (Schneider et al.)."""

import ctsdk


@ctsdk.hookimpl
def ctsdk_selectors() -> list[type[ctsdk.Selector]]:
    from ctsdk_ranking.selector import Ranking

    return [Ranking]
