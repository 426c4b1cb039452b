#pragma once

#include <span>

#include "compiler/program_tables.h"
#include "compiler/tuning/tunable_step.h"
#include "ir/ir.h"
#include "program/program.h"
#include "support/target/target.h"

namespace pliant::compiler {

/// How the steps of one program get their schedules.
struct Scheduling {
  kernel::Generalizer* generalizer = nullptr;  ///< If set, the kernels serve other shapes too.
  Chooser chooser;                             ///< It may be empty.
  bool is_naive = false;  ///< whether a step that the chooser leaves alone has naive settings
};

/// What the writers of one program's steps share.
struct Planning {
  const Target& target;
  const shape::Facts& facts;
  std::span<const Storage> storages;
  const Scheduling& scheduling;
  ProgramTables& tables;
};

/// Turns a fused function into a Program, in three phases:
///
/// 1. `assign_buffers` makes a task of each op, and gives each value a storage.
/// 2. `assign_slots` packs the temporary storages into the arena.
/// 3. Each task becomes steps. Control flow, copies and sizes are written here, and all that
///    computes by the target's back end.
///
/// The program lacks only its kernels, which `sink` is asked for as they are met. So other threads
/// can generate them meanwhile.
program::Program plan(const ir::Function& function, const Target& target, const KernelSink& sink,
                      const Scheduling& scheduling = {});

}  // namespace pliant::compiler
