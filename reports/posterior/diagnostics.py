"""How each part of a posterior was solved, and whether its chains can be trusted."""

from typing import Any

import numpy as np

from dirinet.core.arrays import Floats
from dirinet.core.errors import Note, listing
from dirinet.core.text import counted
from dirinet.learning.samplers.convergence import GOOD_ESS, GOOD_RHAT, SLACK
from dirinet.learning.samplers.diagnostics import diagnose
from dirinet.learning.solve import IMPORTED
from dirinet.posterior.blocks import Mixture, Pooled, Sample
from dirinet.posterior.solution import Solution
from dirinet.reports.page import Facts, Grid, Panel, Part, Section

_LISTED = 20
_PLOTTED = 4
_SAMPLERS = {
    "hmc": "Hamiltonian Monte Carlo",
    "metropolis": "Metropolis steps",
    "gibbs": "dirinet's Gibbs kernel",
    "nuts": "NUTS on a PyTensor density",
    "pymc": "PyMC",
}


def diagnostics_section(solution: Solution) -> Section:
    if (block := solution.sampled) is None:
        verdict = (
            "The posterior has a closed form. No Markov chain was run, so there is no convergence to check."
        )
        guide = "Each part of the posterior is solved in closed form where it can be, and sampled otherwise."
        return Section("Diagnostics", guide, [Note(verdict, "good"), _plan(solution)])
    guide = (
        f"Sampled figures can be trusted if the chains agree: R-hat at most {GOOD_RHAT}, effective sizes "
        f"of at least {GOOD_ESS}, and no divergences. The worst cells come first."
    )
    verdict = (
        "The chains have converged."
        if block.converged
        else "The chains have not converged: do not rely on the figures that come from draws."
    )
    notices = [Note(verdict, "good" if block.converged else "bad"), *map(Note, block.notes)]
    details = Panel("The chains", _chains(solution, block), is_open=not block.converged)
    return Section("Diagnostics", guide, [*notices, _plan(solution), details])


def _plan(solution: Solution) -> Grid:
    """One line for each method, with the variables that it solved, in whole or in part."""
    layout = solution.layout
    free = solution.problem.prior.free
    methods = ["closed form"] * (len(solution.blocks) + 1)  # the last is for rows in no block
    for i, block in enumerate(solution.blocks):
        if isinstance(block, Mixture):
            methods[i] = f"closed form: {block.method}"
        elif isinstance(block, Pooled):
            methods[i] = f"{_SAMPLERS[block.method]}: {block.chains.reason}"
        elif block.exact:
            methods[i] = f"closed form: {block.method}, with independent draws to align the labels"
        else:
            methods[i] = _SAMPLERS.get(block.method, block.method) + (
                f": {block.reason}" if block.reason else ""
            )
    solved: dict[str, dict[str, None]] = {}
    for row, owner in enumerate(solution.block_of_cell[layout.row_starts[:-1]].tolist()):
        method = methods[owner] if free[row] else "fixed by the prior"
        solved.setdefault(method, {})[layout.names[layout.table_of_row[row]]] = None
    for at, node in enumerate(layout.nodes):
        owner = solution.block_of_cell[layout.node_starts[at]] if node.size else -1
        solved.setdefault(methods[owner], {})[node.name] = None
    return Grid(["method", "for"], [(method, listing(names)) for method, names in solved.items()])


def _chains(solution: Solution, block: Sample) -> list[Part]:
    n_cells = int((block.cells < solution.layout.n_cells).sum())
    cells = np.exp(block.log_theta[:n_cells])
    parameters = _coefficients(solution, block, n_cells)
    draws = np.concatenate([cells, *parameters, *(values[None] for values in block.shared.values())])
    found = diagnose(draws)
    sizes = np.fmin(found.ess_bulk, found.ess_tail)
    badness = np.fmax((found.rhat - 1) / (GOOD_RHAT - 1), GOOD_ESS / sizes)
    badness[len(block.cells) :] /= SLACK
    varying = np.flatnonzero(~np.isnan(badness))
    facts: dict[str, Any] = {"Draws": f"{counted(draws.shape[1], 'chain')} of {draws.shape[2]:,}"}
    diverging = block.stats.get("diverging")
    without = "not recorded" if block.method == IMPORTED else "not possible with this sampler"
    facts["Divergences"] = without if diverging is None else int(diverging.sum())
    if not len(varying):
        return [Facts(facts), Note("The draws are too few, or vary too little, for any diagnostic.")]
    facts |= {
        "Highest R-hat": f"{np.nanmax(found.rhat):.3f}",
        "Least effective size": f"{np.nanmin(sizes):,.0f}",
        "Cells past a threshold": f"{(badness[varying] > 1).sum():,} of {len(varying):,}",
    }
    worst = varying[np.argsort(-badness[varying], kind="stable")[:_LISTED]]
    shared = list(block.shared)
    names = [
        solution.layout.describe_cell(block.cells[i])
        if i < len(block.cells)
        else shared[i - len(block.cells)]
        for i in worst.tolist()
    ]
    from dirinet.reports.posterior.chain_plots import chain_pictures  # slow to load; only chains need it

    pictures = chain_pictures(names[:_PLOTTED], draws[worst[:_PLOTTED]], block.stats)
    return [Facts(facts), *pictures, _worst_cells(names, draws[worst], badness[worst] > 1)]


def _coefficients(solution: Solution, block: Sample, n_cells: int) -> list[Floats]:
    """(coefficients, chains, draws) for each node in the block."""
    layout = solution.layout
    found = []
    for at in layout.nodes_among(block.cells[n_cells:]):
        own = block.log_theta[np.searchsorted(block.cells, np.r_[layout.parameters(at)])]
        found.append(layout.nodes[at].coefficients(own.reshape(len(own), -1)).reshape(own.shape))
    return found


def _worst_cells(names: list[str], draws: Floats, failing: Any) -> Grid:
    """ArviZ's own figures. The quicker `diagnose` only chooses the cells."""
    from arviz_stats.base import array_stats

    with np.errstate(divide="ignore", invalid="ignore"):
        columns = {
            "R-hat": array_stats.rhat(draws),
            "bulk effective size": array_stats.ess(draws, method="bulk"),
            "tail effective size": array_stats.ess(draws, method="tail", prob=(0.05, 0.95)),
            "mean": draws.mean(axis=(1, 2)),
            "Monte Carlo error": array_stats.mcse(draws),
        }
    formats = {"R-hat": ".3f", "bulk effective size": ",.0f", "tail effective size": ",.0f"}
    lines = list(zip(names, *columns.values(), strict=True))
    marks = [("warning" if fails else "") for fails in failing]
    return Grid(["cell", *columns], lines, "The worst cells, by ArviZ", formats, marks)
