"""Solves a Poisson equation with PETSc, and prints the iterations and the solution's sum."""

import sys

import petsc4py

petsc4py.init(sys.argv)
from petsc4py import PETSc  # noqa: E402

POINTS = 200

matrix = PETSc.Mat().createAIJ((POINTS, POINTS), nnz=(3, 2))
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, POINTS)):
        matrix[row, column] = 2 if column == row else -1
matrix.assemble()
solution, source = matrix.createVecs()
source.set(1)
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.setTolerances(rtol=1e-12)
solver.solve(source, solution)
PETSc.Sys.Print(f"{solver.getIterationNumber()} iterations, sum {solution.sum():.1f}")
