"""Likelihoods from the literature, with √det I from its published formula where there is one."""

from typing import NamedTuple

from exactbayes.formulas.likelihood import Likelihood
from exactbayes.formulas.parser import parse_formula
from exactbayes.formulas.support import parse_ends, read_support
from exactbayes.symbolic.derivation import Derivation, derivation_of

R, P, U = "(-inf, inf)", "(0, inf)", "(0, 1)"


def derived(density, x, parameters, constants=None) -> Derivation:
    ranges = (
        tuple((name, read_support(span)) for name, span in names.items())
        for names in (parameters, constants or {})
    )
    return derivation_of(Likelihood("x", parse_formula(density), *parse_ends(x), *ranges))


class Case(NamedTuple):
    density: str
    x: str
    parameters: dict[str, str]
    # The number of minimal sufficient statistics, or 0 if it is no exponential family.
    statistics: int
    conjugate: str | None
    # None where the reference is mpmath's quadrature.
    root_determinant: str | None
    proper: bool | None
    constants: dict[str, str] | None = None

    def derive(self) -> Derivation:
        return derived(self.density, self.x, self.parameters, self.constants)


NORMAL = "exp(-(x-mu)**2/(2*s**2))/(s*sqrt(2*pi))"
BINOMIAL = "binomial(n,x)*p**x*(1-p)**(n-x)"
STUDENT = "gamma((nu+1)/2)/(s*sqrt(nu*pi)*gamma(nu/2))*(1+((x-mu)/s)**2/nu)**(-(nu+1)/2)"
MIXTURE = "(p*exp(-x**2/2)+(1-p)*exp(-(x-2)**2/2))/sqrt(2*pi)"

# fmt: off
LITERATURE = {
    "binomial": Case(BINOMIAL, "0..n", {"p": U}, 1, "Beta", "sqrt(n/(p*(1-p)))", True,
                     {"n": "1..inf"}),
    "Bernoulli as a sum": Case("p*x+(1-p)*(1-x)", "0..1", {"p": U}, 1, "Beta",
                               "1/sqrt(p*(1-p))", True),
    "probit": Case("((1+erf(z/sqrt(2)))/2)**x*((1-erf(z/sqrt(2)))/2)**(1-x)", "0..1", {"z": R}, 1,
                   None, "exp(-z**2/2)*sqrt(2/pi)/sqrt(1-erf(z/sqrt(2))**2)", True),
    "Hardy-Weinberg": Case("(x==0)*(1-p)**2+(x==1)*2*p*(1-p)+(x==2)*p**2", "0..2", {"p": U}, 1,
                           "Beta", "sqrt(2/(p*(1-p)))", True),
    "negative binomial": Case("binomial(x+r-1,x)*p**r*(1-p)**x", "0..inf", {"p": U}, 1, "Beta",
                              "sqrt(r/(1-p))/p", False, {"r": P}),
    "geometric by mean": Case("m**x/(1+m)**(x+1)", "0..inf", {"m": P}, 1, "Beta in m/(m + 1)",
                              "1/sqrt(m*(1+m))", False),
    "Poisson with exposure": Case("(r*t)**x*exp(-r*t)/factorial(x)", "0..inf", {"r": P}, 1,
                                  "Gamma", "sqrt(t/r)", False, {"t": P}),
    "Poisson by log rate": Case("exp(e*x-exp(e))/factorial(x)", "0..inf", {"e": R}, 1,
                                "Gamma in exp(e)", "exp(e/2)", False),
    "logarithmic series": Case("-p**x/(x*log(1-p))", "1..inf", {"p": U}, 1, None,
                               "sqrt(-(p+log(1-p))/p)/((p-1)*log(1-p))", False),
    "Borel": Case("exp(-m*x)*(m*x)**(x-1)/factorial(x)", "1..inf", {"m": U}, 1, "truncated Gamma",
                  "1/sqrt(m*(1-m))", True),
    "zero-inflated Poisson": Case("w*(x==0)+(1-w)*r**x*exp(-r)/factorial(x)", "0..inf",
                                  {"w": U, "r": P}, 2, None,
                                  "sqrt((1-exp(-r)-r*exp(-r))/(r*(w+(1-w)*exp(-r))))", False),
    "negative binomial, both": Case("gamma(x+r)/(gamma(r)*factorial(x))*p**r*(1-p)**x", "0..inf",
                                    {"r": P, "p": U}, 0, None, None, False),
    "beta-binomial": Case("binomial(8,x)*beta(x+a,8-x+b)/beta(a,b)", "0..8", {"a": P, "b": P}, 0,
                          None, None, True),
    "exponential by scale": Case("exp(-x/s)/s", P, {"s": P}, 1, "InverseGamma", "1/s", False),
    "Rayleigh": Case("x/s**2*exp(-x**2/(2*s**2))", P, {"s": P}, 1, "InverseGamma in s**2", "2/s",
                     False),
    "Lindley": Case("t**2/(1+t)*(1+x)*exp(-t*x)", P, {"t": P}, 1, None,
                    "sqrt(2/t**2-1/(1+t)**2)", False),
    "normal with known error": Case(NORMAL, R, {"mu": R}, 1, "Normal", "1/s", False, {"s": P}),
    "normal with known mean": Case(NORMAL, R, {"s": P}, 1, "InverseGamma in s**2", "sqrt(2)/s",
                                   False, {"mu": R}),
    "normal by precision": Case("sqrt(t/(2*pi))*exp(-t*(x-mu)**2/2)", R, {"mu": R, "t": P}, 2,
                                "NormalInverseGamma in (mu, 1/t)", "1/sqrt(2*t)", False),
    "N(t, t)": Case("exp(-(x-t)**2/(2*t))/sqrt(2*pi*t)", R, {"t": P}, 1, None,
                    "sqrt(1/t+1/(2*t**2))", False),
    "N(t, t**4)": Case("exp(-(x-t)**2/(2*t**4))/(t**2*sqrt(2*pi))", R, {"t": P}, 2, None,
                       "sqrt(1/t**4+8/t**2)", False),
    "log-normal": Case("exp(-(log(x)-mu)**2/(2*s**2))/(x*s*sqrt(2*pi))", P, {"mu": R, "s": P}, 2,
                       "NormalInverseGamma in (mu, s**2)", "sqrt(2)/s**2", False),
    "log-normal by median": Case("exp(-log(x/m)**2/2)/(x*sqrt(2*pi))", P, {"m": P}, 1,
                                 "Normal in log(m)", "1/m", False),
    "beta": Case("x**(a-1)*(1-x)**(b-1)/beta(a,b)", U, {"a": P, "b": P}, 2, None,
                 "sqrt(polygamma(1,a)*polygamma(1,b)"
                 "-polygamma(1,a+b)*(polygamma(1,a)+polygamma(1,b)))", False),
    "inverse gamma": Case("b**a*x**(-a-1)*exp(-b/x)/gamma(a)", P, {"a": P, "b": P}, 2, None,
                          "sqrt(a*polygamma(1,a)-1)/b", False),
    "Nakagami": Case("2*m**m*x**(2*m-1)*exp(-m*x**2/w)/(gamma(m)*w**m)", P, {"m": P, "w": P}, 2,
                     None, "sqrt(m*polygamma(1,m)-1)/w", False),
    "Levy": Case("sqrt(c/(2*pi))*exp(-c/(2*x))/x**1.5", P, {"c": P}, 1, "Gamma", "1/(sqrt(2)*c)",
                 False),
    "Weibull with known shape": Case("(k/s)*(x/s)**(k-1)*exp(-(x/s)**k)", P, {"s": P}, 1,
                                     None, "k/s", False, {"k": P}),
    "von Mises": Case("exp(k*cos(x-mu))/(2*pi*besseli(0,k))", "(-pi, pi)",
                      {"mu": "(-pi, pi)", "k": P}, 2, None, None, False),
    "von Mises direction": Case("exp(2*cos(x-mu))/(2*pi*besseli(0,2))", "(-pi, pi)",
                                {"mu": "(-pi, pi)"}, 2, "VonMises",
                                "sqrt(2*besseli(1,2)/besseli(0,2))", True),
    "Gumbel location": Case("exp(-(x-mu)-exp(-(x-mu)))", R, {"mu": R}, 1, "Gamma in exp(mu)", "1",
                            False),
    "Gumbel": Case("exp(-(x-mu)/s-exp(-(x-mu)/s))/s", R, {"mu": R, "s": P}, 0, None,
                   "pi/(sqrt(6)*s**2)", False),
    "logistic": Case("exp(-(x-mu)/s)/(s*(1+exp(-(x-mu)/s))**2)", R, {"mu": R, "s": P}, 0, None,
                     "sqrt((3+pi**2)/27)/s**2", False),
    "Laplace": Case("exp(-abs(x-mu)/s)/(2*s)", R, {"mu": R, "s": P}, 0, None, "1/s**2", False),
    "log-logistic": Case("(b/a)*(x/a)**(b-1)/(1+(x/a)**b)**2", P, {"a": P, "b": P}, 0, None,
                         "sqrt((3+pi**2)/27)/a", False),
    "half-Cauchy": Case("2/(pi*s*(1+(x/s)**2))", P, {"s": P}, 0, None, "1/(sqrt(2)*s)", False),
    "Lomax": Case("a/s*(1+x/s)**(-a-1)", P, {"a": P, "s": P}, 0, None,
                  "1/(s*(a+1)*sqrt(a*(a+2)))", False),
    "Student t with known freedom": Case(STUDENT, R, {"mu": R, "s": P}, 0, None,
                                         "sqrt(2*nu*(nu+1))/((nu+3)*s**2)", False, {"nu": P}),
    "Kumaraswamy": Case("a*b*x**(a-1)*(1-x**a)**(b-1)", U, {"a": P, "b": P}, 0, None, None, False),
    "Gompertz": Case("b*e*exp(e+b*x-e*exp(b*x))", P, {"e": P, "b": P}, 0, None, None, False),
    "skew normal": Case("exp(-x**2/2)*(1+erf(a*x/sqrt(2)))/sqrt(2*pi)", R, {"a": R}, 0, None, None,
                        True),
    # Improper, but quadrature cannot follow it far enough to say so.
    "Rice": Case("x*exp(-(x**2+v**2)/2)*besseli(0,x*v)", P, {"v": P}, 0, None, None, None),
    "muon decay": Case("(1+a*x)/2", "(-1, 1)", {"a": "(-1, 1)"}, 0, None,
                       "sqrt((log((1+a)/(1-a))-2*a)/(2*a**3))", True),
    "Yule-Simon": Case("r*beta(x,r+1)", "1..inf", {"r": "(1, inf)"}, 0, None, None, True),
    "triangular mode": Case("2*min(x/c,(1-x)/(1-c))", U, {"c": U}, 0, None, "1/sqrt(c*(1-c))",
                            True),
}
# fmt: on
