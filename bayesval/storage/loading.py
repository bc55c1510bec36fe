"""Load a saved result or assessment."""

from os import PathLike

from bayesval.plan.assessment import Assessment
from bayesval.storage.assessment import decode_assessment
from bayesval.storage.netcdf import read_tree
from bayesval.storage.result import decode_result
from bayesval.storage.score import KernelLike
from bayesval.validation.result import Result


def load(path: str | PathLike[str], *, kernel: KernelLike | None = None) -> Result | Assessment:
    """Open a saved `Result` or `Assessment`, from this release or an earlier one.

    Parameters
    ----------
    path : str or path-like
        The netCDF file.
    kernel : Kernel or PyMC covariance, optional
        The result's kernel, if it was user-defined or a PyMC covariance. Files hold no code, and
        `Result.predictive` needs the kernel.

    Returns
    -------
    Result or Assessment
        The saved object, with the same answers.

    Raises
    ------
    InputError
        If the file holds neither, is damaged, or has the format of a newer release.

    See Also
    --------
    Result.save : Write such a file.

    Examples
    --------
    >>> import bayesval as bv
    >>> result = bv.validate([1.0, 2.0, 4.0, 8.0], [1.5, 2.5, 4.5, 8.5])
    >>> result.save("result.nc")
    >>> round(bv.load("result.nc").metric("bias").value, 2)
    0.5
    """
    tree = read_tree(path)
    return decode_assessment(tree, kernel) if "plan" in tree.attrs else decode_result(tree, kernel)
