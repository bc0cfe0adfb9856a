"""What a `score=` argument stands for."""

from dataclasses import dataclass
from typing import Any

from dirinet.analytic.bge import BGe, NormalWishart
from dirinet.core.data.cases import Cases
from dirinet.core.errors import DirinetError, Note, listing
from dirinet.core.network.model import Network
from dirinet.core.priors.whole import BDe, Expert, Prior, as_prior
from dirinet.core.validate import one_of, positive
from dirinet.learning.structure.counting import LIKELIHOOD, Rule
from dirinet.learning.structure.forms import AutoCriterion
from dirinet.learning.structure.prior_scores import rule_of
from dirinet.learning.structure.scores import SCORE_NAMES, named_rule
from dirinet.posterior.matching import with_states_of

AUTO = "auto"


@dataclass(frozen=True)
class ScoreChoice:
    tables: str | Prior
    """`AUTO`, one of `SCORE_NAMES`, or a prior."""
    ess: float
    numbers: BGe | None
    """None under a score made from the likelihood; and under a prior, where nodes keep their own."""

    @staticmethod
    def of(score: Any, ess: Any) -> "ScoreChoice":
        ess = positive(ess, "ess")
        if isinstance(score, BGe):
            return ScoreChoice("bdeu", ess, score)
        if score is not None and not isinstance(score, str):
            return ScoreChoice(as_prior(score), ess, None)
        if (name := str(score).casefold()) == "bde":
            raise DirinetError("The BDe score needs a prior network: give score=BDe(network, ess).")
        name = one_of(name, (AUTO, *SCORE_NAMES, "bge"), "score")
        if name == AUTO and ess == 1:
            return ScoreChoice(AUTO, ess, BGe())
        if name in (AUTO, "bge"):  # an `ess` asks for BDeu
            return ScoreChoice("bdeu", ess, BGe())
        return ScoreChoice(name, ess, None if named_rule(name, ess, 1).kind == LIKELIHOOD else BGe())

    @property
    def notes(self) -> list[Note]:
        if self.ess == 1 or self.tables in ("bdeu", "bds"):
            return []
        return [Note(f"ess={self.ess:g} is not used: it belongs to the scores 'bdeu' and 'bds'.")]

    def name(self, network: Network) -> str:
        """What it comes to on these variables."""
        if self.tables == AUTO:
            return "Default"
        names = {"bdeu": f"BDeu({self.ess:g})", "bds": f"BDs({self.ess:g})", "loglik": "log-likelihood"}
        tables = names.get(self.tables, self.tables.upper()) if isinstance(self.tables, str) else self.tables
        if not (self.numbers and network.numeric):
            return str(tables)
        numbers = repr(self.numbers).removesuffix("()")
        return f"{tables} + {numbers}" if len(network.numeric) < len(network.variables) else numbers

    def scoring(self, network: Network, cases: Cases) -> Rule | Prior:
        if self.tables == AUTO:
            return AutoCriterion.of(network, cases).prior
        return named_rule(self.tables, self.ess, cases.total) if isinstance(self.tables, str) else self.tables

    def wishart(self, network: Network, cases: Cases) -> NormalWishart | None:
        """BGe's prior, if it has a part. A number that does not vary is an error under any score."""
        if constant := [name for name in network.numeric if not network.scales[name].spread]:
            raise DirinetError(
                f"The numeric column {listing(constant)} does not vary, or has no values, so it has no "
                "density to score. Leave it out, or take it out of `numeric`."
            )
        return self.numbers.settled(network, cases) if self.numbers and network.numeric else None

    @property
    def prior_network(self) -> Network | None:
        default = self.tables.default if isinstance(self.tables, Prior) else None
        return default.network if isinstance(default, BDe | Expert) else None

    def with_states(self, network: Network) -> Network:
        """The network, with any states that it leaves open taken from the prior network."""
        return with_states_of(network, self.prior_network) if self.prior_network else network

    @property
    def treats_equivalents_alike(self) -> bool:
        if isinstance(self.tables, str):
            return self.tables == AUTO or named_rule(self.tables, self.ess, 1).treats_equivalents_alike
        if rule := rule_of(self.tables):
            return rule.treats_equivalents_alike
        return isinstance(self.tables.default, BDe) and not self.tables.overrides
