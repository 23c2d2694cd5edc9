"""Earlier names for a bank's `errors`, until their users have moved."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from shadowcat.arrays import Floats
from shadowcat.irt.bank import Bank
from shadowcat.irt.tables import Tables


def parameter_rows(bank: Bank) -> Floats:
    return bank.parameter_rows


class Uncertainty(NamedTuple):
    bank: Bank
    moves: Floats

    @property
    def covariance(self) -> Floats:
        return self.bank.error_covariance


class UncertainBank(Bank):
    @classmethod
    def of(cls, uncertainty: Uncertainty, discount: float) -> UncertainBank:
        bank, moves = uncertainty
        return cls(
            bank.kinds, bank.slopes, bank.intercepts, bank.lower, bank.upper, moves, discount
        )

    @property
    def uncertainty(self) -> Uncertainty:
        return Uncertainty(self, self.require_errors(""))

    @cached_property
    def robust(self) -> Tables:
        return Tables(self).robust


def uncertain(bank: Bank, setting: str) -> UncertainBank:
    errors = bank.require_errors(setting)
    if isinstance(bank, UncertainBank):
        return bank
    return UncertainBank.of(Uncertainty(bank, errors), bank.discount)
